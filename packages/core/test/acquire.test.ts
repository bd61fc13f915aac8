import { getEventListeners } from 'node:events';
import { expect, test } from 'vitest';
import { bare, dbError, HANG, setUp, times, track } from './support/set-up.js';

test('connects lazily, even with minIdle', async () => {
  const { clock, db } = setUp({ minIdle: 2 });
  await clock.advance(60_000);
  expect(db.log).toEqual([]);
});

test('four driver members make a working pool, which lends the connection itself', async () => {
  const { pool, db, run, failure } = setUp({}, {}, { adapt: bare });
  expect(await run(pool.use((lease) => lease.connection))).toBe(db.connections[0]);
  expect(await failure(pool.query('select 1'))).toMatchObject({ code: 'POOL_UNSUPPORTED' });
  await run(pool.close());
  expect(db.log).toEqual(['connect', 'close']);
});

test('idle connections are last in, first out', async () => {
  const { pool, run } = setUp();
  const leases = await run(Promise.all(times(3, () => pool.acquire())));
  for (const at of [2, 0, 1]) leases[at].release();
  const again = await run(Promise.all(times(3, () => pool.acquire())));
  expect(again.map((lease) => lease.connection.id)).toEqual([2, 1, 3]);
});

test('waiters are first in, first out, and a newcomer cannot barge in', async () => {
  const { pool, run } = setUp({ max: 1 });
  const held = await run(pool.acquire());
  const order = [];
  const calls = times(5, (at) => pool.use(() => order.push(at)));
  held.release();
  await run(Promise.all([...calls, pool.use(() => order.push('newcomer'))]));
  expect(order).toEqual([0, 1, 2, 3, 4, 'newcomer']);
});

test('a waiter takes a released connection over the connect that it started', async () => {
  const { pool, clock, run } = setUp({}, { connect: (nth) => (nth === 1 ? 0 : 500) });
  const held = await run(pool.acquire());
  const waiter = pool.acquire();
  await clock.advance(10);
  held.release();
  expect((await run(waiter)).connection.id).toBe(1);
  expect(clock.now()).toBe(10);
});

test('an ended lease refuses work, sends nothing, and cannot touch the next borrower', async () => {
  const { pool, db, run, failure } = setUp({ max: 1 });
  const stale = await run(pool.acquire());
  const handle = stale.connection;
  stale.release();
  const next = await run(pool.acquire());
  db.log.length = 0;
  stale.release();
  stale.evict();
  expect(next).not.toBe(stale);
  expect(() => stale.connection).toThrow(expect.objectContaining({ code: 'POOL_LEASE_RELEASED' }));
  for (const call of [
    () => stale.query('select 1'),
    () => stale.transaction(() => {}),
    () => handle.query('x'),
  ])
    expect(await failure(call())).toMatchObject({ code: 'POOL_LEASE_RELEASED' });
  expect(pool.stats()).toMatchObject({ active: 1, idle: 0 });
  next.release();
  expect(db.log).toEqual([]);
  expect(pool.stats()).toMatchObject({ active: 0, idle: 1 });
});

test.each([Symbol.dispose, Symbol.asyncDispose])('%s releases', async (dispose) => {
  const { pool, run } = setUp();
  await (await run(pool.acquire()))[dispose]();
  expect(pool.stats()).toMatchObject({ active: 0, idle: 1 });
});

test('use passes on the result or the error, and releases', async () => {
  const { pool, run, failure } = setUp();
  const error = new Error('mine');
  expect(await run(pool.use(() => 7))).toBe(7);
  expect(await failure(pool.use(() => Promise.reject(error)))).toBe(error);
  expect(pool.stats()).toMatchObject({ active: 0, idle: 1 });
});

test('maxWaiting refuses further callers at once', async () => {
  const { pool, clock, run } = setUp({ max: 1, maxWaiting: 2 });
  await run(pool.acquire());
  const calls = times(3, () => track(pool.acquire()));
  await clock.advance();
  expect(calls.map((call) => call.error?.code)).toEqual([undefined, undefined, 'POOL_QUEUE_FULL']);
});

test('maxWaiting 0 still lets callers open the free slots', async () => {
  const { pool, clock } = setUp({ max: 2, maxWaiting: 0 }, { connect: 5 });
  const calls = times(3, () => track(pool.acquire()));
  await clock.advance(20);
  expect(calls.map((call) => call.state)).toEqual(['resolved', 'resolved', 'rejected']);
});

test('a signal that is already aborted opens nothing', async () => {
  const { pool, db, failure } = setUp();
  expect(await failure(pool.acquire({ signal: AbortSignal.abort('why') }))).toBe('why');
  expect(db.log).toEqual([]);
});

test.each(['queueing', 'probing', 'connecting', 'set-up'])(
  'an abort while %s rejects at once',
  async (phase) => {
    const onConnect = phase === 'set-up' ? () => new Promise(() => {}) : undefined;
    const { pool, clock, db, run, fill, failure } = setUp({ max: 1, aliveBypassWindowMs: 0, onConnect });
    if (phase === 'queueing') await run(pool.acquire());
    if (phase === 'probing') await fill(1);
    Object.assign(db.script, { validate: HANG, connect: phase === 'connecting' ? HANG : 0 });
    const controller = new AbortController();
    const call = pool.acquire({ signal: controller.signal });
    await clock.advance(10);
    const abortedAt = clock.now();
    controller.abort(dbError('gave up'));
    expect(await failure(call)).toBe(controller.signal.reason);
    expect(clock.now()).toBe(abortedAt);
    expect(pool.stats()).toMatchObject({ waiting: 0, timeouts: 0 });
  },
);

test('callers share one listener on a signal, which goes when they are served', async () => {
  const { pool, run } = setUp({ max: 1 });
  const { signal } = new AbortController();
  const calls = times(50, () => pool.use(() => {}, { signal }));
  expect(getEventListeners(signal, 'abort')).toHaveLength(1);
  await run(Promise.all(calls));
  expect(getEventListeners(signal, 'abort')).toHaveLength(0);
});

test('waiters set no timers of their own', async () => {
  const { pool, clock, run } = setUp({ max: 1 });
  await run(pool.acquire());
  const before = clock.pendingTimers;
  times(1000, () => track(pool.acquire()));
  expect(clock.pendingTimers).toBeLessThanOrEqual(before + 1);
});
