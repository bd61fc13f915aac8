import { expect, test } from 'vitest';
import { dbError, DEAF, HANG, setUp, times, track, when } from './support/set-up.js';

test('refuses new callers, serves accepted ones, and lets statements finish', async () => {
  const { pool, clock, db, run, failure, heard, evictions } = setUp(
    { max: 1 },
    { query: 15_000, connect: 5 },
  );
  const closes = heard('close');
  const accepted = [pool.query('insert a'), pool.use((lease) => lease.query('insert b'), { timeoutMs: 1e6 })];
  const closed = pool.close();
  for (const call of [() => pool.acquire(), () => pool.query('select 1'), () => pool.ready()])
    expect(await failure(call())).toMatchObject({ code: 'POOL_CLOSED' });
  await run(Promise.all([closed, ...accepted]));
  await run(pool.close());
  expect(db.committed).toEqual(['insert a', 'insert b']);
  expect(db.open()).toEqual([]);
  expect(evictions).toEqual(['pool-closed']);
  expect(closes).toEqual([{ pool: 'test' }]);
  await clock.advance(100);
  expect(clock.keepsProcessAlive).toBe(false);
});

test('an unused pool closes at once, also by asyncDispose', async () => {
  const { pool, clock, db, run, failure } = setUp({ minIdle: 2 });
  await run(pool[Symbol.asyncDispose]());
  expect(clock.now()).toBe(0);
  expect(await failure(pool.acquire())).toMatchObject({ code: 'POOL_CLOSED' });
  pool.configure({ minIdle: 3 });
  pool.softEvict();
  await clock.advance(1000);
  expect(db.log).toEqual([]);
});

test('resolves only when the driver has closed every connection', async () => {
  const { pool, db, run, fill } = setUp({}, { close: 200 });
  await fill(3);
  await run(pool.close());
  expect(db.open()).toEqual([]);
});

test('takes back a lease that sits unused for 10 s, and names it', async () => {
  const { pool, clock, db, run, failure, warnings, evictions } = setUp();
  const lease = await run(pool.acquire());
  await run(lease.query('select 1'));
  await run(pool.close());
  expect(clock.now()).toBeGreaterThanOrEqual(10_000);
  expect(clock.now()).toBeLessThan(10_100);
  expect(warnings).toEqual([
    { code: 'POOL_RECLAIMED', message: expect.stringMatching(/connection 1.*select/) },
  ]);
  expect(evictions).toEqual(['reclaimed']);
  expect(await failure(lease.query('select 1'))).toMatchObject({ code: 'POOL_LEASE_RELEASED' });
  lease.release();
  expect(db.open()).toEqual([]);
  expect(pool.stats()).toMatchObject({ total: 0, active: 0 });
});

test('leaves alone a lease that goes on working, by statements or by a stream', async () => {
  const { pool, clock, db, run, heard } = setUp();
  const reclaims = heard('reclaim');
  const steadily = (step) =>
    pool.use(async (lease) => {
      for (let round = 1; round <= 3; round++) await Promise.all([step(lease, round), clock.io(6000)]);
    });
  const stream = (lease, round) => (db.connections[lease.connection.id - 1].traffic = round);
  await run(Promise.all([steadily((lease) => lease.query('select 1')), steadily(stream), pool.close()]));
  expect(reclaims).toEqual([]);
});

test('timeoutMs is a hard limit that settles every caller', async () => {
  const { pool, clock, db, run, heard } = setUp({ max: 2 }, { query: DEAF, close: DEAF, cancel: DEAF });
  const reclaims = heard('reclaim');
  const calls = [pool.query('select 1'), pool.transaction(() => {}), pool.acquire()].map(track);
  await clock.advance();
  await run(pool.close({ timeoutMs: 300 }));
  expect(clock.now()).toBe(300);
  expect(calls.map((call) => call.error?.code)).toEqual(times(3, () => 'POOL_CLOSED'));
  expect(reclaims).toHaveLength(2);
  expect(db.open()).toEqual([]);
});

test('a second call can set a limit for both', async () => {
  const { pool, clock, run } = setUp({}, { query: when({ 'select 1': HANG }) });
  track(pool.query('select 1'));
  await run(Promise.all([pool.close(), pool.close({ timeoutMs: 100 })]));
  expect(clock.now()).toBe(100);
});

test('a pending ready is rejected, and its connect is not left open', async () => {
  const { pool, clock, db, run } = setUp({}, { connect: 100, ignoresAbort: true });
  const ready = track(pool.ready());
  await clock.advance(10);
  await run(pool.close());
  expect(ready.error).toMatchObject({ code: 'POOL_CLOSED' });
  expect(db.connections).toMatchObject([{ open: false }]);
});

test('with the server down, accepted callers time out and the pool closes', async () => {
  const { pool, clock, db, run } = setUp(
    { acquireTimeoutMs: 1000, minIdle: 1 },
    { connect: dbError('refused') },
  );
  const call = track(pool.acquire());
  await run(pool.close());
  expect(call.error).toMatchObject({ code: 'POOL_ACQUIRE_TIMEOUT' });
  db.log.length = 0;
  await clock.advance(60_000);
  expect(db.log).toEqual([]);
});

test('a close that hangs in the driver is bounded', async () => {
  const { pool, db, run, fill } = setUp({}, { close: DEAF });
  await fill(1);
  await run(pool.close());
  expect(db.log).toEqual(['close', 'destroy']);
});
