import { expect, test } from 'vitest';
import { dbError, HANG, setUp, times, track, when } from './support/set-up.js';

test('an exhausted pool names its counts and its oldest leases, without values', async () => {
  const { pool, clock, run, failure, heard } = setUp({ max: 2, acquireTimeoutMs: 1000 });
  const timeouts = heard('timeout');
  const oldest = await run(pool.acquire());
  await run(oldest.query("select * from users where token = 'hunter2' and pin = 4711 and id = ?", ['bound']));
  await clock.advance(500);
  await run(pool.acquire());
  const error = await failure(pool.acquire());
  expect(clock.now()).toBe(1500);
  expect(error).toMatchObject({ name: 'PoolError', code: 'POOL_ACQUIRE_TIMEOUT', pool: 'test' });
  expect(error).toMatchObject({
    reason: 'exhausted',
    waitedMs: 1000,
    total: 2,
    active: 2,
    idle: 0,
    waiting: 1,
  });
  expect(error.message).toMatch(/"test".*1000 ms.*total=2, active=2, idle=0, waiting=1/);
  expect(error.message).toMatch(/1500 ms.*select \* from users where token = \?.*\n.*1000 ms/);
  expect(error.message).not.toMatch(/hunter2|4711|bound/);
  expect(timeouts).toEqual([{ pool: 'test', error }]);
  expect(pool.stats()).toMatchObject({ timeouts: 1, waiting: 0 });
});

test('an unreachable database is named, with the last failure and its sqlState', async () => {
  const cause = dbError('the database is starting up', undefined, { code: '57P03' });
  const { pool, failure } = setUp({ acquireTimeoutMs: 1000 }, { connect: cause });
  const error = await failure(pool.acquire());
  expect(error).toMatchObject({ code: 'POOL_ACQUIRE_TIMEOUT', reason: 'unreachable', sqlState: '57P03' });
  expect(error.cause).toBe(cause);
  expect(error.message).toMatch(/unreachable.*starting up/);
});

test('one deadline covers probing, connecting and set-up', async () => {
  const { pool, clock, db, fill, failure } = setUp({
    max: 1,
    acquireTimeoutMs: 1000,
    aliveBypassWindowMs: 0,
    onConnect: (session) => session.query('set a'),
  });
  await fill(1);
  Object.assign(db.script, { validate: { ms: 400, error: dbError('dead') }, connect: 400, query: 400 });
  const start = clock.now();
  expect(await failure(pool.acquire())).toMatchObject({ code: 'POOL_ACQUIRE_TIMEOUT' });
  expect(clock.now() - start).toBe(1000);
  expect(db.log).toEqual(['validate', 'destroy', 'connect', 'set a']);
});

test('each waiter times out at its own deadline, shorter or longer than the default', async () => {
  const { pool, clock } = setUp({ acquireTimeoutMs: 100 }, { connect: HANG });
  const endedAt = {};
  const wait = (name, options) => pool.acquire(options).catch(() => (endedAt[name] = clock.now()));
  wait('long', { timeoutMs: 300 });
  wait('first');
  wait('never', { timeoutMs: Infinity });
  await clock.advance(30);
  wait('second');
  wait('short', { timeoutMs: 3 });
  await clock.advance(40_000);
  expect(endedAt).toEqual({ short: 33, first: 100, second: 130, long: 300 });
});

test('timeoutMs 0 takes an idle connection, and does not wait for another', async () => {
  const { pool, clock, run, fill } = setUp({ max: 1 });
  await fill(1);
  await run(pool.acquire({ timeoutMs: 0 }));
  const call = track(pool.acquire({ timeoutMs: 0 }));
  await clock.advance(1);
  expect(call.error).toMatchObject({ code: 'POOL_ACQUIRE_TIMEOUT' });
});

test('borrowers that all wait for a second connection are told so', async () => {
  const { pool, failure } = setUp({ max: 3, acquireTimeoutMs: 1000 });
  const error = await failure(Promise.all(times(3, () => pool.transaction(() => pool.query('select 1')))));
  expect(error.message).toMatch(/second connection/);
});

test('borrowers that run statements are not blamed for a deadlock', async () => {
  const { pool, failure } = setUp({ max: 1, acquireTimeoutMs: 1000 }, { query: when({ 'select 1': HANG }) });
  track(pool.use((lease) => lease.query('select 1')));
  const error = await failure(pool.acquire());
  expect(error.reason).toBe('exhausted');
  expect(error.message).not.toMatch(/second connection|release\(\)/);
});
