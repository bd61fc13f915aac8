import { describe, expect, it } from 'vitest';
import { parseCommandLine } from '../src/command-line.js';
import { expectUsers } from '../src/dataset.js';
import { underLoad } from '../src/measure/load.js';
import { summarise } from '../src/report/summary.js';
import { times } from '../src/scenario.js';
import { SCENARIOS } from '../src/scenarios/index.js';

const rates = (...values) => values.map((perSecond) => ({ perSecond }));
const namesFor = (...args) => parseCommandLine(args).scenarios.map(({ name }) => name);

describe('verdicts', () => {
  it('takes ratios within a round, against the best rival', () => {
    const rounds = { '@pool': rates(20, 300, 40), slow: rates(1, 1, 1), quick: rates(10, 100, 80) };
    const { leads, verdicts } = summarise(rounds, [times(2, 'slow', 'quick'), times(2.1, 'slow', 'quick')]);
    expect(leads).toEqual({ slow: 40, quick: 2 });
    expect(verdicts.map(({ met }) => met)).toEqual([true, false]);
    expect(verdicts[0].measured).toBe('2x (0.5x to 3x)');
  });

  it('misses an upper bound that is exceeded or was not measured', () => {
    const rounds = { '@pool': [{ p99Ms: 3 }], slow: [{ p99Ms: 6 }], quick: [{ p99Ms: 2 }] };
    const { verdicts } = summarise(rounds, [
      { metric: 'p99Ms', atMost: 1, against: ['slow'] },
      { metric: 'p99Ms', atMost: 1, against: ['slow', 'quick'] },
      { metric: 'roundTrips', atMost: 1 },
    ]);
    expect(verdicts.map(({ met }) => met)).toEqual([true, false, false]);
  });

  it('has every contestant that a target names', () => {
    for (const { contestants, targets } of SCENARIOS) {
      const named = targets.flatMap(({ of = '@pool', against = [] }) => [of, ...against]);
      expect(Object.keys(contestants)).toEqual(expect.arrayContaining(named));
    }
  });
});

it('fails a round on a wrong answer', async () => {
  const round = underLoad(3, {
    start: () => Promise.resolve([{ id: 1, name: 'user1', score: 7 }]),
    finish: (rows, n) => expectUsers(rows, n < 10 ? 1 : 2),
  });
  await expect(round(60_000)).rejects.toThrow('Wrong id: 1, not 2');
});

describe('command line', () => {
  it('selects by a name, by its first words or by group', () => {
    expect(namesFor('pg-point-1', 'app-1ms')).toEqual(['app-1ms', 'pg-point-1']);
    expect(namesFor('otel')).toEqual(['otel-metrics', 'otel-metrics-1ms', 'otel-traced', 'otel-traced-1ms']);
    expect(namesFor('telemetry')).toEqual(namesFor('otel'));
  });

  it.each([
    [['pg-poin'], 'No scenario matches "pg-poin"'],
    [['--only', 'nobody'], 'No contestant matches "nobody"'],
    [['--rounds', '0'], '--rounds must be a whole number'],
    [['--publish', '--only', 'tarn'], '--publish needs every contestant'],
  ])('refuses %j', (args, message) => {
    expect(() => parseCommandLine(args)).toThrow(message);
  });
});
