import { expect, test } from 'vitest';
import { dbError, DEAF, HANG, setUp, track, when } from './support/set-up.js';

const query = when({ 'select slow': HANG });

test('timeoutMs bounds the whole call, cancels on the server, and keeps the connection', async () => {
  const { pool, clock, db, failure } = setUp({}, { query, connect: 30, cancel: 10 });
  const error = await failure(pool.query('select slow', [], { timeoutMs: 100 }));
  expect(error).toMatchObject({ code: 'POOL_QUERY_TIMEOUT', pool: 'test' });
  expect(clock.now()).toBe(100);
  await clock.advance(10);
  expect(db.count('cancel')).toBe(1);
  expect(pool.stats()).toMatchObject({ idle: 1, evicted: 0 });
});

test('a long timeoutMs on a query does not lift acquireTimeoutMs', async () => {
  const { pool, failure } = setUp({ acquireTimeoutMs: 100 }, { connect: HANG });
  const error = await failure(pool.query('select 1', [], { timeoutMs: 5000 }));
  expect(error).toMatchObject({ code: 'POOL_ACQUIRE_TIMEOUT', waitedMs: 100 });
});

test.each(['the next borrower', 'the next statement of the lease'])(
  'a late cancel never hits %s',
  async (who) => {
    const { pool, run } = setUp(
      { max: 1 },
      { query: when({ 'select slow': 60, 'select 2': 500 }), cancel: 200 },
    );
    const scope = who === 'the next borrower' ? pool : await run(pool.acquire());
    const slow = track(scope.query('select slow', [], { timeoutMs: 50 }));
    expect((await run(scope.query('select 2'))).rows[0].connection).toBe(1);
    expect(slow.state).toBe('rejected');
  },
);

test('aborting a statement that has not been sent sends and cancels nothing', async () => {
  const { pool, db, run, failure } = setUp({}, { query: 50 });
  const lease = await run(pool.acquire());
  const controller = new AbortController();
  const calls = [lease.query('select 1'), track(lease.query('insert a', [], { signal: controller.signal }))];
  controller.abort('why');
  await run(Promise.all([calls[0], lease.query('select 2')]));
  expect(calls[1].error).toBe('why');
  expect(await failure(lease.query('insert b', [], { signal: controller.signal }))).toBe('why');
  expect(db.log.slice(-2)).toEqual(['select 1', 'select 2']);
});

test('an abort after the answer cancels nothing', async () => {
  const { pool, clock, db, run } = setUp();
  const controller = new AbortController();
  await run(pool.query('select 1', [], { signal: controller.signal, timeoutMs: 50 }));
  controller.abort();
  await clock.advance(100);
  expect(db.count('cancel')).toBe(0);
});

test('a cancel that overtook its statement is repeated', async () => {
  let losses = 2;
  const { pool, clock, db, failure } = setUp({}, { query, losesCancel: () => losses-- > 0 });
  await failure(pool.query('select slow', [], { timeoutMs: 10 }));
  await clock.advance(1000);
  expect(db.count('cancel')).toBe(3);
  expect(pool.stats()).toMatchObject({ idle: 1, evicted: 0 });
});

test.each([
  ['fails', { cancel: dbError('no') }, undefined],
  ['hangs', { cancel: DEAF }, undefined],
  ['has no effect', { losesCancel: () => true }, undefined],
  ['is not supported', {}, (driver) => ({ ...driver, queries: { ...driver.queries, cancel: undefined } })],
])('a cancel that %s costs the connection, and not the slot', async (_, script, adapt) => {
  const { pool, clock, run, failure, evictions } = setUp({ max: 1 }, { query, ...script }, { adapt });
  await failure(pool.query('select slow', [], { timeoutMs: 10 }));
  expect(clock.now()).toBe(10);
  expect((await run(pool.query('select 1'))).rows[0].connection).toBe(2);
  expect(evictions).toEqual(['cancel-failed']);
});
