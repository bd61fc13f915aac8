import { expect, test } from 'vitest';
import { HANG, setUp, times, track } from './support/set-up.js';

const allowSuspension = true;

test('suspend throws unless it is allowed', async () => {
  const { pool, run } = setUp();
  expect(() => pool.suspend()).toThrow(/allowSuspension/);
  pool.resume();
  await run(pool.acquire());
  expect(pool.stats().suspended).toBe(false);
});

test('holds callers past their acquire timeout, then serves them in order', async () => {
  const { pool, clock, run, fill } = setUp({ allowSuspension, max: 1, acquireTimeoutMs: 100 });
  await fill(1);
  pool.suspend();
  pool.suspend();
  const order = [];
  const calls = times(3, (at) => pool.use(() => order.push(at), at === 1 ? { timeoutMs: 50 } : undefined));
  await clock.advance(5000);
  expect(pool.stats()).toMatchObject({ suspended: true, waiting: 3, idle: 1 });
  pool.resume();
  await run(Promise.all([...calls, pool.use(() => order.push('newcomer'))]));
  expect(order).toEqual([0, 1, 2, 'newcomer']);
});

test('the acquire clock starts after the gate', async () => {
  const { pool, clock, failure } = setUp({ allowSuspension, acquireTimeoutMs: 100 }, { connect: HANG });
  pool.suspend();
  const call = pool.acquire();
  await clock.advance(1000);
  pool.resume();
  expect(await failure(call)).toMatchObject({ code: 'POOL_ACQUIRE_TIMEOUT', waitedMs: 100 });
  expect(clock.now()).toBe(1100);
});

test('leases and callers already in the queue go on', async () => {
  const { pool, run } = setUp({ allowSuspension, max: 1 });
  const lease = await run(pool.acquire());
  const queued = pool.query('select 2');
  pool.suspend();
  await run(lease.query('select 1'));
  lease.release();
  expect((await run(queued)).rowCount).toBe(1);
});

test.each([0, 250])('suspendTimeoutMs %i refuses after that long', async (suspendTimeoutMs) => {
  const { pool, clock, failure } = setUp({ allowSuspension, suspendTimeoutMs });
  pool.suspend();
  expect(await failure(pool.query('select 1'))).toMatchObject({ code: 'POOL_SUSPENDED' });
  expect(clock.now()).toBe(suspendTimeoutMs);
  expect(pool.stats().waiting).toBe(0);
});

test('held callers can abort, count towards maxWaiting, and are rejected by close', async () => {
  const { pool, run, failure } = setUp({ allowSuspension, maxWaiting: 2 });
  const controller = new AbortController();
  pool.suspend();
  const [aborted, closed] = [track(pool.acquire({ signal: controller.signal })), track(pool.acquire())];
  expect(await failure(pool.acquire())).toMatchObject({ code: 'POOL_QUEUE_FULL' });
  controller.abort('why');
  await run(pool.close());
  expect([aborted.error, closed.error.code]).toEqual(['why', 'POOL_CLOSED']);
});

test("the operator's failover loses no caller, and connects to nothing while suspended", async () => {
  const { pool, clock, db, run } = setUp({ allowSuspension, minIdle: 2 });
  await run(pool.ready());
  pool.suspend();
  const calls = times(10, () => pool.query('select 1'));
  pool.softEvict();
  await clock.advance(2000);
  expect(db.open()).toEqual([]);
  pool.resume();
  for (const { rows } of await run(Promise.all(calls))) expect(rows[0].connection).toBeGreaterThan(2);
});
