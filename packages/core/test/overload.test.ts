import { describe, expect, test } from 'vitest';
import { setUp, times, track } from './support/set-up.js';

const WORK_MS = 50;
const LIMIT_MS = 500;
const SECONDS = 6;

const CALLS = {
  timeoutMs: ({ pool }) => pool.query('update t', [], { timeoutMs: LIMIT_MS }),
  'a signal': ({ pool, clock }) => {
    const controller = new AbortController();
    clock.after(LIMIT_MS, () => controller.abort('late'));
    return pool.query('update t', [], { signal: controller.signal });
  },
  'a transaction': ({ pool }) => pool.transaction((tx) => tx.query('update t'), { timeoutMs: LIMIT_MS }),
};

/** Two connections, which answer 40 calls a second. */
async function underLoad(factor, call) {
  const context = setUp({ max: 2 }, { query: (text) => (text === 'update t' ? WORK_MS : 0), cancel: 10 });
  const { pool, clock, fill } = context;
  await fill(2);
  let answers = 0;
  let mostWaiting = 0;
  for (let step = 0; step < SECONDS * 40; step++) {
    times(factor, () =>
      call(context).then(
        () => answers++,
        () => {},
      ),
    );
    await clock.advance(25);
    mostWaiting = Math.max(mostWaiting, pool.stats().waiting);
  }
  return { ...context, share: answers / (SECONDS * 40), mostWaiting };
}

describe.each([2, 10])('at %i times its capacity', (factor) => {
  test.each(Object.keys(CALLS))('the pool keeps answering calls under %s', async (name) => {
    const { pool, share, mostWaiting } = await underLoad(factor, CALLS[name]);
    expect(share).toBeGreaterThan(0.9);
    expect(mostWaiting).toBeLessThanOrEqual((factor * 40 * (LIMIT_MS + 25)) / 1000);
    expect(pool.stats().overloaded).toBe(true);
  });
});

test('order returns to first in, first out', async () => {
  const { pool, clock, run } = await underLoad(2, CALLS.timeoutMs);
  await clock.advance(1000);
  const order = [];
  await run(Promise.all(times(20, (at) => pool.use(() => clock.io(10).then(() => order.push(at))))));
  expect(order).toEqual(times(20, (at) => at));
  expect(pool.stats().overloaded).toBe(false);
});

test('a caller with no deadline is still served during an overload', async () => {
  let calls = 0;
  let patient;
  await underLoad(2, (context) => {
    if (++calls === 200) patient = track(context.pool.query('update t'));
    return CALLS.timeoutMs(context);
  });
  expect(patient.state).toBe('resolved');
});

test('slow statements that time out are no overload', async () => {
  const { pool, clock, run } = setUp({ max: 4 }, { query: 1000 });
  const slow = times(4, () => pool.query('update t', [], { timeoutMs: 200 }).catch(() => {}));
  times(4, () => track(pool.query('update t')).state);
  times(4, () => track(pool.acquire()).state);
  await run(Promise.all(slow));
  await clock.advance(10);
  expect(pool.stats()).toMatchObject({ overloaded: false, queryTimeouts: 4 });
});

describe("priority 'low'", () => {
  test('waits behind others, and leaves them connections', async () => {
    const { pool, clock, run, fill } = setUp({ max: 4 }, { query: 1000 });
    await fill(4);
    const jobs = times(40, () => pool.query('update t', [], { priority: 'low' }));
    await clock.advance(10);
    expect(pool.stats()).toMatchObject({ activeLow: 3, waitingLow: 37 });
    const askedAt = clock.now();
    await run(pool.use(() => {}));
    expect(clock.now()).toBe(askedAt);
    await run(Promise.all(jobs));
    expect(pool.stats()).toMatchObject({ activeLow: 0, idle: 4 });
  });

  test.each([1, 4])('is not starved, and starves nobody, on %i connections', async (max) => {
    const { pool, clock } = setUp({ max }, { query: 20 });
    const done = { low: 0, normal: 0 };
    const loop = async (priority) => {
      while (clock.now() < 5000) await pool.query('update t', [], { priority }).then(() => done[priority]++);
    };
    times(20, (at) => loop(at % 2 ? 'low' : 'normal'));
    await clock.advance(8000);
    expect(done.low).toBeGreaterThan(30);
    expect(done.normal).toBeGreaterThan(2.5 * done.low);
  });
});

test('health() goes ahead of the queue', async () => {
  const { pool, run } = setUp({ max: 1, maxWaiting: 100 }, { query: 100 });
  times(100, () => track(pool.query('update t')));
  expect(await run(pool.health())).toMatchObject({ status: 'ok' });
});
