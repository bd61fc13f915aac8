import { expect, test } from 'vitest';
import { bare, dbError, DEAF, HANG, setUp, track, when } from './support/set-up.js';

test.each([
  [499, 0],
  [501, 1],
])('a connection unused for %i ms gets %i probes', async (idleMs, probes) => {
  const { pool, clock, db, run } = setUp();
  await run(pool.query('select 1'));
  await clock.advance(idleMs);
  await run(pool.acquire());
  expect(db.count('validate')).toBe(probes);
});

test('a connection that has just answered a slow statement is not probed', async () => {
  const { pool, db, run } = setUp({}, { query: 2000 });
  await run(pool.query('select 1'));
  await run(pool.acquire());
  expect(db.count('validate')).toBe(0);
});

test('borrows that send nothing are no sign of life', async () => {
  const { pool, clock, db, run } = setUp();
  await run(pool.use(() => clock.io(600)));
  await run(pool.acquire());
  expect(db.count('validate')).toBe(1);
});

test('a connection that fails its probe is replaced unseen', async () => {
  const { pool, clock, run, fill, evictions } = setUp({}, { validate: dbError('dead') });
  await fill(1);
  await clock.advance(1000);
  expect((await run(pool.acquire())).connection.id).toBe(2);
  expect(evictions).toEqual(['probe-failed']);
});

test.each([
  ['a full driver', undefined],
  ['a bare driver', bare],
])('ten silently dropped sockets cost less than a 2 s timeout, on %s', async (_, adapt) => {
  const { pool, clock, db, run, fill } = setUp({ acquireTimeoutMs: 2000 }, { connect: 20 }, { adapt });
  await fill(10);
  await clock.advance(10_000);
  const dropped = (connection) => (connection.id <= 10 ? DEAF : 0);
  Object.assign(db.script, { validate: dropped, close: dropped });
  expect((await run(pool.acquire())).connection.id).toBe(11);
  expect(db.count('validate')).toBe(10);
});

test('a lost connection makes its peers suspect, however recently they were used', async () => {
  const { pool, db, run, fill } = setUp();
  await fill(2);
  db.kill(db.connections[0]);
  await run(pool.acquire());
  expect(db.count('validate')).toBe(1);
});

test('a short timeoutMs does not cost a healthy connection', async () => {
  const { pool, clock, run, evictions } = setUp(
    { max: 1, aliveBypassWindowMs: 0 },
    { validate: 10, connect: 100 },
  );
  await run(pool.query('select 1'));
  for (let round = 0; round < 10; round++) await run(pool.use(() => {}, { timeoutMs: 40 }).catch(() => {}));
  await clock.advance(100);
  expect(evictions).toEqual([]);
});

test('a keepalive probe that hangs is given up at validationTimeoutMs', async () => {
  const { pool, clock, run, heard } = setUp(
    { keepaliveMs: 1000, validationTimeoutMs: 300 },
    { validate: HANG },
  );
  const evictions = heard('evict');
  await run(pool.ready());
  await clock.advance(1299);
  expect(evictions).toEqual([]);
  await clock.advance(1);
  expect(evictions).toMatchObject([{ reason: 'probe-failed', error: { code: 'POOL_DRIVER_TIMEOUT' } }]);
});

test('a killed idle connection is refilled, and reported once', async () => {
  const { pool, clock, db, run, evictions } = setUp({ minIdle: 1 });
  await run(pool.ready());
  db.kill(db.connections[0]);
  db.kill(db.connections[0]);
  await clock.advance(100);
  expect(evictions).toEqual(['lost']);
  expect(db.open().map(({ id }) => id)).toEqual([2]);
});

test('a killed lease frees its slot and never reconnects silently', async () => {
  const { pool, db, run, failure } = setUp({ max: 1 });
  const cause = dbError('terminated', 'lost');
  const lease = await run(pool.acquire());
  const waiter = pool.acquire();
  db.kill(db.connections[0], cause);
  await run(waiter);
  expect(await failure(lease.query('select 1'))).toMatchObject({ code: 'POOL_CONNECTION_LOST', cause });
  lease.release();
  expect(db.requests).toEqual([]);
  expect(pool.stats()).toMatchObject({ total: 1, active: 1, idle: 0 });
});

test.each([
  ['an ordinary error', undefined, undefined, []],
  ['a lost link', 'lost', undefined, ['lost']],
  ['an error that isFatal claims', undefined, () => true, ['fatal-error']],
  ['an error that isFatal leaves to the driver', 'lost', () => undefined, ['lost']],
])('%s reaches the caller as it is, and is never retried', async (_, kind, isFatal, expected) => {
  const error = dbError('failed', kind);
  const { pool, db, failure, evictions } = setUp({ isFatal }, { query: when({ 'insert a': error }) });
  expect(await failure(pool.query('insert a'))).toBe(error);
  expect(db.count('insert a')).toBe(1);
  expect(evictions).toEqual(expected);
});

test('isFatal can spare a connection that the driver would give up', async () => {
  const adapt = (driver) => ({ ...driver, errors: { classify: () => 'lost' } });
  const { pool, failure } = setUp({ isFatal: () => false }, { query: dbError('failed') }, { adapt });
  await failure(pool.query('select 1'));
  expect(pool.stats()).toMatchObject({ idle: 1, evicted: 0 });
});

test('an isFatal that throws becomes a warning', async () => {
  const error = dbError('failed');
  const { pool, failure, warnings } = setUp({ isFatal: (thrown) => thrown.no.such }, { query: error });
  expect(await failure(pool.query('select 1'))).toBe(error);
  expect(warnings).toMatchObject([{ code: 'POOL_HOOK_FAILED' }]);
});

test("a fatal error on the driver's own API costs the connection too", async () => {
  const { pool, clock, db, run, evictions } = setUp({ isFatal: () => true });
  await run(pool.use(() => db.connections[0].watcher.failed(dbError('failed'))));
  await clock.advance();
  expect(evictions).toEqual(['fatal-error']);
});

test.each([DEAF, dbError('close failed')])(
  'a close that hangs or fails loses no slot (%#)',
  async (close) => {
    const { pool, clock, db, run } = setUp({ max: 1 }, { close });
    (await run(pool.acquire())).evict();
    const call = track(pool.acquire());
    await clock.advance(1000);
    expect(call.state).toBe('resolved');
    expect(db.open()).toHaveLength(1);
  },
);
