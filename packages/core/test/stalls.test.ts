import { expect, test } from 'vitest';
import { HANG, setUp, track } from './support/set-up.js';

test.each([
  ['acquire', (pool) => pool.acquire()],
  ['acquire with timeoutMs', (pool) => pool.acquire({ timeoutMs: 200 })],
  ['query with timeoutMs', (pool) => pool.query('select 1', [], { timeoutMs: 200 })],
  [
    'transaction with timeoutMs',
    (pool) => pool.transaction((tx) => tx.query('select 1'), { timeoutMs: 200 }),
  ],
  ['ready', (pool) => pool.ready()],
])('%s survives a stall while it connects', async (_, call) => {
  const { pool, clock, run } = setUp(
    { acquireTimeoutMs: 200, connectTimeoutMs: 200 },
    { connect: 10, query: 5 },
  );
  const pending = call(pool);
  await clock.advance(1);
  clock.stall(60_000);
  await run(pending);
  expect(pool.stats()).toMatchObject({ timeouts: 0, connectFailures: 0, evicted: 0 });
});

test('a statement, a probe, a reset and a batch whose answers came during a stall all count', async () => {
  const { pool, clock, db, run, fill, evictions } = setUp({ max: 4, validationTimeoutMs: 200 });
  await fill(4);
  for (let round = 0; round < 5; round++) await run(pool.query('select 1'));
  const [first, second, third] = await run(Promise.all([pool.acquire(), pool.acquire(), pool.acquire()]));
  await run(second.query('set a').then(() => clock.io(600)));
  await run(third.query('select 1'));
  Object.assign(db.script, { query: 10, validate: 10, reset: 10, batch: 10 });
  const calls = [
    first.query('select 2', [], { timeoutMs: 200 }),
    pool.query('select 1'),
    pool.query('select 1'),
  ];
  second.release();
  third.release();
  await clock.advance(1);
  expect(db.log.slice(-4).sort()).toEqual(['batch', 'reset', 'select 2', 'validate']);
  clock.stall(10_000);
  await run(Promise.all(calls));
  await clock.advance(2000);
  expect(evictions).toEqual([]);
});

test('a stall delays a real timeout by no more than a second', async () => {
  const { pool, clock, failure } = setUp({ acquireTimeoutMs: 200 }, { connect: HANG });
  const call = pool.acquire();
  clock.stall(60_000);
  expect(await failure(call)).toMatchObject({ code: 'POOL_ACQUIRE_TIMEOUT' });
  expect(clock.now()).toBeLessThanOrEqual(61_000);
});

test('a caller who comes after a stall keeps its own deadline', async () => {
  const { pool, clock, run, failure } = setUp({ max: 1, acquireTimeoutMs: 100 });
  await run(pool.acquire());
  clock.stall(5000);
  await clock.advance(1);
  expect((await failure(pool.acquire())).waitedMs).toBeLessThanOrEqual(200);
});

test('a connection whose lifetime ran out in a stall is not lent', async () => {
  const { pool, clock, run, fill } = setUp({ maxLifetimeMs: 1000, aliveBypassWindowMs: Infinity });
  await fill(1);
  clock.stall(2000);
  expect((await run(pool.acquire())).connection.id).toBe(2);
});

test('after the machine has slept, a connection is probed however fresh it looks', async () => {
  const { pool, clock, db, run, fill } = setUp();
  await fill(1);
  clock.wokeAt = clock.now();
  await run(pool.acquire());
  expect(db.log).toEqual(['validate']);
});

test('close does not count a stall against a lease', async () => {
  const { pool, clock, run, evictions } = setUp();
  await run(pool.acquire());
  track(pool.close());
  clock.stall(20_000);
  await clock.advance(1000);
  expect(evictions).toEqual([]);
});

test.each([1950, 2005, 2050])('a connect that needs more time after a stall of %i ms gets it', async (ms) => {
  const adapt = (driver, clock) => ({
    ...driver,
    connect: (signal) => clock.io(10).then(() => driver.connect(signal)),
  });
  const { pool, clock, run } = setUp(
    { acquireTimeoutMs: 2000, connectTimeoutMs: 2000 },
    { connect: 200 },
    { adapt },
  );
  const call = pool.acquire();
  await clock.advance(1);
  clock.stall(ms);
  await run(call);
  expect(pool.stats()).toMatchObject({ timeouts: 0, connectFailures: 0 });
});
