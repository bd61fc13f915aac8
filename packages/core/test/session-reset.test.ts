import { describe, expect, test } from 'vitest';
import { dbError, DEAF, HANG, setUp, track, when } from './support/set-up.js';

async function afterBorrow(work, options?, script?) {
  const context = setUp(options, script);
  await context.fill(1);
  await context.run(context.pool.use((lease) => work(lease, context.db.connections[0])));
  await context.clock.advance(100);
  return context;
}

test.each([
  ['auto', 'select 1', []],
  ['auto', 'insert into t values (1)', []],
  ['auto', 'set role admin', ['reset']],
  ['auto', "select set_config('a', 'b', false)", ['reset']],
  ['auto', 'call anything()', ['reset']],
  ['always', 'select 1', ['reset']],
  ['never', 'set role admin', []],
  ['auto', 'begin', ['rollback']],
  ['always', 'begin', ['rollback', 'reset']],
  ['never', 'begin', ['rollback']],
])("sessionReset '%s' follows %j with %j", async (sessionReset, text, cleaning) => {
  const { pool, db } = await afterBorrow((lease) => lease.query(text), { sessionReset });
  expect(db.log).toEqual([text, ...cleaning]);
  expect(pool.stats()).toMatchObject({ idle: 1, resets: db.count('reset') });
});

test.each([
  ["the driver's own API", (lease) => lease.connection.query('set a')],
  ['use whose effect is unknown', (lease) => lease.connection.borrow.markDirty()],
  [
    'a change that the server reports',
    (lease, raw) => lease.query('select 1').then(() => (raw.dirty = true)),
  ],
])('%s leads to a reset', async (_, work) => {
  expect((await afterBorrow(work)).db.count('reset')).toBe(1);
});

test('without a handle, any touch of lease.connection leads to a reset', async () => {
  const { pool, db, run } = setUp({}, {}, { adapt: (driver) => ({ ...driver, expose: undefined }) });
  await run(pool.use((lease) => lease.connection));
  expect(db.count('reset')).toBe(1);
});

test('the next borrower waits for the reset', async () => {
  const { pool, run, heard } = setUp({ max: 1 }, { reset: 50 });
  const resets = heard('reset');
  track(pool.use((lease) => lease.query('set tenant = 1')));
  expect(await run(pool.use((lease) => [...lease.connection.settings]))).toEqual([]);
  expect(resets).toEqual([{ pool: 'test', connectionId: 1 }]);
});

test.each([
  ['set a', { reset: dbError('no') }],
  ['set a', { reset: DEAF }],
  ['begin', { query: when({ rollback: dbError('no') }) }],
  ['begin', { query: when({ rollback: HANG }) }],
])('a connection that cannot be cleaned after %j is destroyed (%#)', async (text, script) => {
  const { db, evictions } = await afterBorrow(
    (lease) => lease.query(text),
    { validationTimeoutMs: 50 },
    script,
  );
  expect(evictions).toEqual(['reset-failed']);
  expect(db.open()).toEqual([]);
});

describe('pool.query', () => {
  test.each([
    'BEGIN',
    'commit',
    'SET search_path = a',
    'use db',
    '/* c */ LISTEN a',
    'set a = 1; set b = 2;',
  ])('refuses %j, and names the way to do it', async (text) => {
    const { pool, db, failure } = setUp();
    const error = await failure(pool.query(text));
    expect(error.code).toBe('POOL_SESSION_STATEMENT');
    expect(error.message).toMatch(/transaction.*use.*onConnect/);
    expect(db.log).toEqual([]);
  });

  test('rolls back and rejects a statement that leaves a transaction open', async () => {
    const { pool, db, failure } = setUp();
    expect(await failure(pool.query('select 1; begin'))).toMatchObject({ code: 'POOL_SESSION_STATEMENT' });
    expect(db.count('rollback')).toBe(1);
  });

  test('tells the driver when a reset follows', async () => {
    const { pool, db, run } = setUp();
    await run(pool.query('select 1').then(() => pool.query('select f()')));
    await run(pool.use((lease) => lease.query('select f()')));
    expect(db.requests.map((request) => request.resetFollows)).toEqual([false, true, false]);
  });
});

describe('a release with work still running', () => {
  test('lets a write outside a transaction finish, and does not lend the connection meanwhile', async () => {
    const { pool, clock, db, run } = setUp({ max: 1 }, { query: 8000 });
    const write = await run(pool.use((lease) => track(lease.query('insert a'))));
    await run(pool.acquire());
    expect(clock.now()).toBeGreaterThanOrEqual(8000);
    expect(write.state).toBe('resolved');
    expect(db.committed).toEqual(['insert a']);
  });

  test.each([
    ['a read', (lease) => void track(lease.query('select 1'))],
    [
      'a write in a transaction',
      (lease) => lease.query('begin').then(() => void track(lease.query('insert a'))),
    ],
    ['a stream', (lease, raw) => void (lease.connection && (raw.streaming = true))],
  ])('ends %s and closes the connection', async (_, work) => {
    const { db, evictions } = await afterBorrow(
      work,
      {},
      { query: when({ 'select 1': HANG, 'insert a': HANG }) },
    );
    expect(evictions).toEqual(['released-busy']);
    expect(db.log.slice(-2)).toEqual(['cancel', 'destroy']);
  });
});

describe('onConnect', () => {
  test('is awaited before the first borrow, and holds after every reset', async () => {
    const runs = [];
    const onConnect = (session, { fresh }) => {
      runs.push(fresh);
      session.query('set zone');
    };
    const { pool, db, run } = setUp({ max: 1, onConnect }, { query: 10 });
    const settings = () => run(pool.use((lease) => [...lease.connection.settings]));
    expect(await settings()).toEqual(['set zone']);
    await run(pool.use((lease) => lease.query('set tenant')));
    expect(await settings()).toEqual(['set zone']);
    expect(runs).toEqual([true, false]);
    expect(db.count('reset')).toBe(1);
  });

  test('does not make every release need a reset', async () => {
    const query = (text, connection) => void (connection.dirty ||= text === 'set zone');
    const { pool, db, run } = setUp({ onConnect: (session) => session.query('set zone') }, { query });
    await run(pool.query('select 1'));
    expect(db.count('reset')).toBe(0);
  });

  test.each([
    ['throws', () => Promise.reject(new Error('my hook')), /my hook/],
    ['leaves a transaction open', (session) => session.query('begin'), /left a transaction open/],
  ])('fails the caller at once if it %s', async (_, onConnect, message) => {
    const { pool, db, failure, evictions } = setUp({ onConnect });
    const error = await failure(pool.acquire());
    expect(error).toMatchObject({ code: 'POOL_CONNECT_FAILED', message: expect.stringMatching(message) });
    expect(evictions).toEqual(['set-up-failed']);
    expect(db.open()).toEqual([]);
  });

  test.each([
    ['hangs', HANG],
    ['loses its link', dbError('gone', 'lost')],
  ])('is tried on a new connection if it %s', async (_, step) => {
    const options = { max: 1, connectTimeoutMs: 200, onConnect: (session) => session.query('set a') };
    const { pool, db, run } = setUp(options, { query: (_, connection) => (connection.id === 1 ? step : 0) });
    expect((await run(pool.acquire())).connection.id).toBe(2);
    expect(db.open()).toHaveLength(1);
  });

  test('cannot use its session afterwards', async () => {
    let kept;
    const { pool, run, failure } = setUp({ onConnect: (session) => void (kept = session) });
    await run(pool.acquire());
    expect(await failure(kept.query('select 1'))).toMatchObject({ code: 'POOL_LEASE_RELEASED' });
  });
});
