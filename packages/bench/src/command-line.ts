import { parseArgs } from 'node:util';
import type { Plan } from './run-scenario.js';
import type { Scenario } from './scenario.js';
import { SCENARIOS } from './scenarios/index.js';

export const USAGE = `npm run bench -- [scenario...] [options]

  scenario         a name (pg-point-200-1ms), its first words (pg-point) or a group (orms); all by default
  --only <text>    only contestants whose name has this text; may be repeated
  --rounds <n>     measured rounds per contestant (5)
  --duration <ms>  length of a round (200)
  --profile        write a .cpuprofile of each of our contestants
  --publish        update these scenarios in docs/benchmarks.md and docs/charts
  --list           list the scenarios and their contestants
  --help`;

export interface Invocation extends Plan {
  scenarios: Scenario[];
  publish: boolean;
  list: boolean;
  help: boolean;
}

export function parseCommandLine(args: string[]): Invocation {
  const flag = { type: 'boolean', default: false } as const;
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      only: { type: 'string', multiple: true },
      rounds: { type: 'string', default: '5' },
      duration: { type: 'string', default: '200' },
      profile: flag,
      publish: flag,
      list: flag,
      help: flag,
    },
  });
  const { only, rounds, duration, ...flags } = values;
  if (flags.publish && (only || flags.profile)) {
    throw new Error('--publish needs every contestant at full speed: leave out --only and --profile');
  }
  const named = select(positionals);
  return {
    ...flags,
    scenarios: only ? narrow(named, only) : named,
    rounds: count('rounds', rounds),
    durationMs: count('duration', duration),
  };
}

function count(option: string, text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new Error(`--${option} must be a whole number above 0, not "${text}"`);
}

function select(filters: string[]): Scenario[] {
  const names = new Set(SCENARIOS.map(({ name }) => name));
  const matches = ({ name, group }: Scenario, filter: string) =>
    names.has(filter) ? name === filter : group === filter || name.startsWith(`${filter}-`);
  const unknown = filters.find((filter) => !SCENARIOS.some((scenario) => matches(scenario, filter)));
  if (unknown !== undefined) throw new Error(`No scenario matches "${unknown}": --list shows them`);
  return SCENARIOS.filter(
    (scenario) => filters.length === 0 || filters.some((filter) => matches(scenario, filter)),
  );
}

function narrow(scenarios: Scenario[], only: string[]): Scenario[] {
  const narrowed = scenarios.flatMap((scenario) => {
    const kept = Object.entries(scenario.contestants).filter(([name]) =>
      only.some((text) => name.includes(text)),
    );
    return kept.length > 0 ? { ...scenario, contestants: Object.fromEntries(kept) } : [];
  });
  if (narrowed.length === 0)
    throw new Error(`No contestant matches "${only.join('" or "')}": --list shows them`);
  return narrowed;
}
