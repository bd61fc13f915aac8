import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { PoolError } from '../src/index.js';
import { dbError, setUp, track } from './support/set-up.js';

test('stats keeps the trace of a spike that is over', async () => {
  const { pool, clock, run, fill } = setUp({ max: 1 });
  await fill(1);
  const before = pool.stats();
  const calls = Promise.all([1, 2, 3].map(() => pool.use(() => clock.io(100))));
  expect(pool.stats()).toMatchObject({ total: 1, active: 1, idle: 0, waiting: 2 });
  await run(calls);
  expect(pool.stats()).toEqual({
    ...before,
    acquired: 4,
    waits: before.waits + 2,
    waitMs: before.waitMs + 300,
  });
});

test('stats lists the leases on request, oldest first', async () => {
  const { pool, clock, run } = setUp();
  await run(pool.acquire({ longLived: true }));
  await clock.advance(30);
  const lease = await run(pool.acquire());
  await run(lease.query('begin').then(() => lease.query('select 42 -- note')));
  await clock.advance(10);
  expect(pool.stats().leases).toBeUndefined();
  expect(pool.stats({ leases: true }).leases).toEqual([
    { connectionId: 1, serverId: 101, inTransaction: false, ageMs: 40, longLived: true },
    {
      connectionId: 2,
      serverId: 102,
      inTransaction: true,
      ageMs: 10,
      longLived: false,
      lastStatement: 'select ?',
    },
  ]);
});

test('a listener that throws or rejects becomes a warning, and off removes it', async () => {
  const { pool, run, warnings, heard } = setUp();
  const throwing = (event) => event.no.such;
  pool.on('connect', throwing).on('connect', () => Promise.reject(new Error('rejected')));
  const connects = heard('connect');
  await run(pool.acquire());
  expect(warnings.map(({ code }) => code)).toEqual(['POOL_HOOK_FAILED', 'POOL_HOOK_FAILED']);
  pool.off('connect', throwing);
  await run(pool.acquire());
  expect(warnings).toHaveLength(3);
  expect(connects).toHaveLength(2);
});

test('a listener may call the pool', async () => {
  const { pool, clock, run } = setUp({ max: 1 });
  let call;
  pool.on('evict', () => (call = track(pool.query('select 1'))));
  (await run(pool.acquire())).evict();
  await clock.advance(10);
  expect(call.state).toBe('resolved');
});

test('observers time each wait and each hold, cannot break a borrow, and can leave', async () => {
  const { pool, clock, run, failure, warnings } = setUp({ max: 1 }, { connect: 20 });
  const seen = [];
  const leave = pool.observe({
    acquiring: () => (waitedMs, error) => seen.push(['waited', waitedMs, error?.code]),
    released: (heldMs) => seen.push(['held', heldMs]),
  });
  pool.observe({ acquiring: () => null.a, released: () => null.b });
  await run(pool.use(() => clock.io(5)));
  const lease = await run(pool.acquire());
  await failure(pool.acquire({ timeoutMs: 7 }));
  leave();
  lease.release();
  expect(seen).toEqual([
    ['waited', 20, undefined],
    ['held', 5],
    ['waited', 0, undefined],
    ['waited', 7, 'POOL_ACQUIRE_TIMEOUT'],
  ]);
  expect(new Set(warnings.map(({ code }) => code))).toEqual(new Set(['POOL_HOOK_FAILED']));
});

test('no secret of the driver or a connection shows in inspect, JSON, events or errors', async () => {
  const adapt = (driver) => ({
    ...driver,
    password: 'hunter2',
    connect: async (signal) => Object.assign(await driver.connect(signal), { password: 'hunter2' }),
  });
  const { pool, run, failure, heard } = setUp({ max: 1, leakThresholdMs: 10 }, {}, { adapt });
  const events = ['connect', 'leak', 'timeout', 'evict'].map(heard);
  const lease = await run(pool.acquire());
  const tx = await run(lease.transaction((scope) => scope));
  await run(lease.query("alter user a password 'hunter2'"));
  const shown = [pool, lease, tx, lease.connection, await failure(pool.acquire({ timeoutMs: 50 }))];
  shown.push(pool.stats({ leases: true }), await run(pool.health()), events);
  lease.evict();
  await run(pool.close());
  expect(events.map((list) => list.length)).toEqual([1, 1, 1, 1]);
  expect(inspect(shown, { depth: null, showHidden: true }) + JSON.stringify(shown)).not.toContain('hunter2');
});

test.each([
  [{ code: '28P01' }, '28P01'],
  [{ code: 'ER_ACCESS_DENIED_ERROR', sqlState: '28000' }, '28000'],
  [{ code: 'EPIPE' }, undefined],
])('a PoolError takes the sqlState of a cause with %j', (fields, sqlState) => {
  expect(new PoolError('POOL_CLOSED', '', { cause: dbError('', undefined, fields) }).sqlState).toBe(sqlState);
});

test("a connect's AggregateError, which has no message, is spelled out", async () => {
  const connect = new AggregateError([new Error('refused on v6'), new Error('refused on v4')]);
  const { pool, failure } = setUp({}, { connect });
  expect((await failure(pool.ready())).message).toContain('refused on v6; refused on v4');
});
