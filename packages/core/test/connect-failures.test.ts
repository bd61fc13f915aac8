import { expect, test } from 'vitest';
import { dbError, DEAF, HANG, setUp, times, track } from './support/set-up.js';

const refused = dbError('ECONNREFUSED');
const wrongPassword = dbError('wrong password', 'credentials', { sqlState: '28P01' });

test.each([0, 0.999])('200 callers make at most 30 attempts in 3 s (jitter %d)', async (jitter) => {
  const { pool, clock, db } = setUp({}, { connect: refused });
  clock.jitter = () => jitter;
  const calls = times(200, () => track(pool.query('select 1')));
  await clock.advance(3000);
  expect(db.count('connect')).toBeGreaterThan(3);
  expect(db.count('connect')).toBeLessThanOrEqual(30);
  expect(calls.every((call) => call.state === 'pending')).toBe(true);
});

test('the pauses between attempts are jittered', async () => {
  const attempts = async (jitter) => {
    const { pool, clock, db } = setUp({}, { connect: refused });
    clock.jitter = () => jitter;
    track(pool.acquire());
    await clock.advance(5000);
    return db.count('connect');
  };
  expect(await attempts(0.9)).toBeGreaterThan(await attempts(0));
});

test.each([
  ['refuses', refused, 100],
  ['refuses', refused, 70_000],
  ['is black-holed', HANG, 3000],
  ['is black-holed', HANG, 25_000],
])('service is back within 1.5 s after a server that %s (%#) returns', async (_, connect, awayMs) => {
  const { pool, clock, db } = setUp({ acquireTimeoutMs: Infinity }, { connect });
  const calls = times(200, () => track(pool.query('select 1')));
  await clock.advance(awayMs);
  db.script.connect = 5;
  await clock.advance(1500);
  expect(calls.filter((call) => call.state === 'resolved')).toHaveLength(200);
});

test('a refill backs off far, and a new caller does not wait that out', async () => {
  const { pool, clock, db, run } = setUp({ minIdle: 1 });
  await run(pool.ready());
  db.script.connect = refused;
  db.kill(db.connections[0]);
  await clock.advance(600_000);
  expect(db.count('connect')).toBeLessThan(100);
  db.script.connect = 0;
  const call = track(pool.acquire());
  await clock.advance(1500);
  expect(call.state).toBe('resolved');
});

test.each([wrongPassword, dbError('no such database', 'misconfigured')])(
  'an error that waiting cannot cure reaches every caller at once: $message',
  async (cause) => {
    const { pool, clock, db, heard } = setUp({}, { connect: { ms: 5, error: cause } });
    const failures = heard('connectFailed');
    const calls = times(20, () => track(pool.acquire()));
    await clock.advance(5);
    for (const { error } of calls) expect(error).toMatchObject({ code: 'POOL_CONNECT_FAILED', cause });
    expect(calls[0].error.sqlState).toBe(cause.sqlState);
    expect(failures).toEqual([{ pool: 'test', error: cause, durationMs: 5 }]);
    expect(db.count('connect')).toBe(1);
    expect(pool.stats().connectFailures).toBe(1);
  },
);

test('refreshed credentials get one more try, and only one', async () => {
  const adapt = (driver) => ({ ...driver, errors: { ...driver.errors, refreshesCredentials: true } });
  const cured = setUp({}, { connect: (nth) => (nth === 1 ? wrongPassword : 0) }, { adapt });
  await cured.run(cured.pool.acquire());
  const wrong = setUp({}, { connect: wrongPassword }, { adapt });
  expect(await wrong.failure(wrong.pool.acquire())).toMatchObject({ code: 'POOL_CONNECT_FAILED' });
  expect([cured.db.count('connect'), wrong.db.count('connect')]).toEqual([2, 2]);
});

test.each([dbError('too many connections'), wrongPassword])(
  'callers share the connections that there are after: $message',
  async (error) => {
    const { pool, clock, db, run } = setUp({}, { connect: (nth) => (nth > 2 ? error : 0) });
    await run(Promise.all(times(100, () => pool.use(() => clock.io(20)))));
    expect(db.connections).toHaveLength(2);
    expect(db.count('connect')).toBeLessThan(30);
  },
);

test('ready fails on the first failure, and can be tried again', async () => {
  const { pool, clock, run, failure } = setUp({}, { connect: (nth) => (nth === 1 ? refused : 0) });
  expect(await failure(pool.ready())).toMatchObject({ code: 'POOL_CONNECT_FAILED', cause: refused });
  expect(clock.now()).toBe(0);
  await run(pool.ready());
  expect(pool.stats().idle).toBe(1);
});

test('a connect that never answers gives its slot back at connectTimeoutMs', async () => {
  const script = { connect: (nth) => (nth === 1 ? DEAF : 0) };
  const { pool, clock, run, heard } = setUp({ max: 1, connectTimeoutMs: 300 }, script);
  const failures = heard('connectFailed');
  await run(pool.acquire());
  expect(failures).toMatchObject([{ durationMs: 300, error: { code: 'POOL_DRIVER_TIMEOUT' } }]);
  expect(clock.now()).toBeLessThan(400);
});

test('a connection that arrives after its timeout is closed', async () => {
  const { pool, clock, db, failure, evictions } = setUp(
    { connectTimeoutMs: 100 },
    { connect: 500, ignoresAbort: true },
  );
  await failure(pool.ready());
  await clock.advance(1000);
  expect(evictions).toEqual(['connect-abandoned']);
  expect(db.open()).toEqual([]);
});

test('a driver whose connect throws synchronously loses no slot', async () => {
  let broken = 3;
  const adapt = (driver) => ({
    ...driver,
    connect(signal) {
      if (broken-- > 0) throw refused;
      return driver.connect(signal);
    },
  });
  const { pool, run } = setUp({ max: 1 }, {}, { adapt });
  await run(pool.acquire());
  expect(pool.stats()).toMatchObject({ connectFailures: 3, active: 1 });
});
