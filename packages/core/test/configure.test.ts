import { expect, test } from 'vitest';
import { HANG, setUp, times, track } from './support/set-up.js';

test('raising max serves those who wait', async () => {
  const { pool, clock } = setUp({ max: 1 });
  const calls = times(3, () => track(pool.acquire()));
  await clock.advance(100);
  pool.configure({ max: '3' });
  await clock.advance();
  expect(calls.map((call) => call.state)).toEqual(times(3, () => 'resolved'));
});

test('lowering max closes idle connections now, and lent ones as they return', async () => {
  const { pool, clock, db, run, fill, evictions } = setUp();
  await fill(5);
  const leases = await run(Promise.all(times(3, () => pool.acquire())));
  pool.configure({ max: 1 });
  const waiter = track(pool.acquire());
  await clock.advance();
  expect(db.open()).toHaveLength(3);
  for (const lease of leases) {
    expect(waiter.state).toBe('pending');
    lease.release();
    await clock.advance();
  }
  expect(waiter.state).toBe('resolved');
  expect(evictions).toEqual(times(4, () => 'surplus'));
});

test('raising minIdle fills the pool', async () => {
  const { pool, clock } = setUp();
  pool.configure({ minIdle: 3 });
  await clock.advance(100);
  expect(pool.stats()).toMatchObject({ idle: 3, minIdle: 3 });
});

test.each([
  ['idleTimeoutMs', 'close'],
  ['maxLifetimeMs', 'close'],
  ['keepaliveMs', 'validate'],
])('%s applies to an existing connection', async (option, call) => {
  const { pool, clock, db, fill } = setUp();
  await fill(1);
  pool.configure({ [option]: 200 });
  await clock.advance(149);
  expect(db.log).toEqual([]);
  await clock.advance(1);
  expect(db.log).toEqual([call]);
});

test.each([
  [Infinity, 200],
  [100, 500],
])('acquireTimeoutMs from %d to %d applies to those who wait', async (from, to) => {
  const { pool, clock, failure } = setUp({ acquireTimeoutMs: from }, { connect: HANG });
  const call = pool.acquire();
  await clock.advance(50);
  pool.configure({ acquireTimeoutMs: to });
  expect(await failure(call)).toMatchObject({ waitedMs: to });
});

test('connectTimeoutMs applies to a connect in flight', async () => {
  const { pool, clock, failure } = setUp({}, { connect: HANG });
  const ready = pool.ready();
  pool.configure({ connectTimeoutMs: 70 });
  await failure(ready);
  expect(clock.now()).toBe(70);
});

test('suspendTimeoutMs applies to held callers', async () => {
  const { pool, failure } = setUp({ allowSuspension: true });
  pool.suspend();
  const call = pool.acquire();
  pool.configure({ suspendTimeoutMs: 10 });
  expect(await failure(call)).toMatchObject({ code: 'POOL_SUSPENDED' });
});

test('leakThresholdMs applies to a lease that is out', async () => {
  const { pool, clock, run, heard } = setUp();
  const leaks = heard('leak');
  await run(pool.acquire());
  pool.configure({ leakThresholdMs: 100 });
  await clock.advance(100);
  expect(leaks).toHaveLength(1);
});

test('aliveBypassWindowMs, validationTimeoutMs and maxWaiting apply to the next caller', async () => {
  const { pool, clock, fill, failure, evictions } = setUp({ max: 1 }, { validate: HANG });
  await fill(1);
  pool.configure({ aliveBypassWindowMs: 0, validationTimeoutMs: 5, maxWaiting: 1 });
  track(pool.acquire());
  expect(await failure(pool.acquire())).toMatchObject({ code: 'POOL_QUEUE_FULL' });
  await clock.advance(5);
  expect(evictions).toEqual(['probe-failed']);
});

test.each([
  [{ max: 5, keepaliveMs: -1 }, /keepaliveMs/],
  [{ max: 1 }, /minIdle.*max/],
  [{ max: 5, name: 'other' }, /"name" cannot change/],
  [{ max: 5, maxx: 1 }, /"maxx" is unknown/],
  [undefined, /must be an object/],
])('%j changes nothing', (changes, message) => {
  const { pool } = setUp({ max: 3, minIdle: 2 });
  expect(() => pool.configure(changes)).toThrow(message);
  expect(pool.stats()).toMatchObject({ max: 3, minIdle: 2 });
});
