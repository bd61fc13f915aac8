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
  ['auto', 'select * from hidden', ['reset']],
  ['auto', 'set transaction read only', ['reset']],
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
    await run(pool.query('select 1'));
    await run(pool.use((lease) => lease.query('select f()')));
    expect(db.requests.map((request) => request.resetFollows)).toEqual([true, false]);
  });

  const sessionWords = {
    take_lock: 'lock',
    set_config: 'setting',
    temp: 'temporary',
    last_id: 'earlier-result',
  };
  const dialect = { syntax: { sessionWords, sessionVariables: true } };
  test.each([
    'select take_lock(1)',
    "select set_config('a', 'b', false)",
    'create temp table t (a int)',
    'insert into t values (last_id())',
    'set a = 1',
  ])("refuses %j unsent, but for under sessionReset 'never'", async (text) => {
    const { pool, db, failure } = setUp({}, { dialect });
    expect(await failure(pool.query(text))).toMatchObject({ code: 'POOL_SESSION_STATEMENT' });
    expect(db.log).toEqual([]);
    const stock = setUp({ sessionReset: 'never' }, { dialect });
    await stock.run(stock.pool.query(text));
    expect(stock.db.log).toEqual(['connect', text]);
  });

  test('refuses to read a variable that an earlier call assigned, unless it is a setting', async () => {
    const { pool, run, failure } = setUp({}, { dialect });
    await run(pool.query('select @n').then(() => pool.query('call total(@n)')));
    expect((await failure(pool.query('select @n'))).message).toContain('@n of an earlier call');
    await run(pool.query('select @n', [], { settings: { n: 1 } }));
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
    ['a stream', (lease, raw) => (raw.streaming = lease.connection.borrow.announceStream('select 1'))],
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

describe('a reset in the background', () => {
  test('follows every borrow that ran anything, and nobody waits for it', async () => {
    const { pool, clock, db, run, fill } = setUp({ max: 1 }, { pipelined: true, reset: 50 });
    await fill(1);
    const startedAt = clock.now();
    await run(pool.query('select * from hidden'));
    const lease = await run(pool.acquire());
    expect(clock.now()).toBe(startedAt);
    expect((await run(lease.query('select 1'))).rows[0].settings).toEqual([]);
    lease.release();
    await run(pool.use(() => {}));
    await clock.advance(100);
    expect(db.count('reset')).toBe(2);
  });

  test('keeps the set-up without running it again', async () => {
    const { pool, db, run } = setUp(
      { onConnect: (session) => session.query('set zone') },
      { pipelined: true },
    );
    await run(pool.query('select * from hidden'));
    expect((await run(pool.query('select 1'))).rows[0].settings).toEqual(['set zone']);
    expect(db.count('set zone')).toBe(1);
  });

  test('costs the connection if it fails', async () => {
    const { pool, clock, run, evictions } = setUp(
      {},
      { pipelined: true, reset: { ms: 5, error: dbError('no') } },
    );
    await run(pool.query('select 1'));
    await clock.advance(10);
    expect(evictions).toEqual(['reset-failed']);
  });
});

test.each([false, true])(
  'a driver with no status leaks no transaction (stray ROLLBACK fails: %s)',
  async (fails) => {
    const adapt = (driver) => ({ ...driver, status: undefined, session: undefined });
    const { pool, db, run, failure, evictions } = setUp(
      { max: 1 },
      { refusesStrayRollback: fails },
      { adapt },
    );
    await run(pool.use((lease) => lease.query('begin; insert a')));
    expect(await failure(pool.query('begin; insert b'))).toMatchObject({ code: 'POOL_SESSION_STATEMENT' });
    await run(pool.query('insert c').then(() => pool.query('insert d')));
    expect([db.committed, evictions]).toEqual([['insert c', 'insert d'], []]);
  },
);

describe('behind a transaction pooler', () => {
  test('a change to the session is refused unsent, and a local one is not', async () => {
    const { pool, db, run, failure } = setUp();
    db.shared = true;
    for (const change of [(lease) => lease.query('set a = 1'), (lease) => lease.connection.query('listen a')])
      expect((await failure(pool.use(change))).message).toMatch(/transaction pooler.*settings option/);
    await run(pool.transaction((tx) => tx.query('set local a = 1')));
    expect(db.requests).toHaveLength(3);
  });

  test('a drop-in warns once', async () => {
    const { pool, db, run, warnings } = setUp({}, {}, { dropIn: {} });
    db.shared = true;
    await run(pool.use((lease) => Promise.all(['set a = 1'].map((text) => lease.connection.query(text)))));
    await run(pool.use((lease) => lease.connection.query('set b = 1')));
    expect(warnings.filter(({ code }) => code === 'POOL_SHARED_SESSION')).toHaveLength(1);
  });
});

describe('a slot always comes back', () => {
  test.each(['insert a', 'commit', 'select 1'])('at once from evict(), with %j pending', async (text) => {
    const { pool, clock, run } = setUp({ max: 1 }, { query: DEAF });
    const lease = await run(pool.acquire());
    track(lease.query(text));
    lease.evict();
    await run(pool.acquire());
    expect(clock.now()).toBe(0);
  });

  test.each([undefined, {}])(
    "soon from a release after the driver's own timeout (drop-in: %j)",
    async (dropIn) => {
      const { pool, clock, db, run, failure } = setUp(
        { max: 1 },
        { query: dbError('timed out') },
        { dropIn },
      );
      const lease = await run(pool.acquire());
      await failure(lease.connection.query('insert a'));
      db.connections[0].timedOut = new Promise(() => {});
      lease.release();
      await run(pool.close());
      expect(clock.now()).toBe(5000);
    },
  );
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
