import { describe, expect, test } from 'vitest';
import { dbError, HANG, setUp, times, track, when } from './support/set-up.js';

const ignore = () => {};
const texts = (db) => db.requests.map((request) => request.statement.text);
const conflict = dbError('could not serialize', 'conflict');
const deadlock = dbError('deadlock', 'conflict', { endsTransaction: true });

test('commits on one connection and gives the result, with no reset', async () => {
  const { pool, db, run, fill } = setUp();
  await fill(2);
  const work = async (tx) => (await tx.query('insert a')).rowCount;
  expect(await run(pool.transaction(work, { isolation: 'Serializable', readOnly: false }))).toBe(1);
  expect(db.log).toEqual([
    'start transaction isolation level serializable, read write',
    'insert a',
    'commit',
  ]);
  expect(db.committed).toEqual(['insert a']);
  expect(pool.stats().idle).toBe(2);
});

test("rolls back and passes on the callback's error, even if the rollback fails", async () => {
  const { pool, db, failure, evictions } = setUp();
  const error = new Error('mine');
  const work = (tx) => tx.query('insert a').then(() => Promise.reject(error));
  expect(await failure(pool.transaction(work, { readOnly: true }))).toBe(error);
  expect(texts(db)).toEqual(['start transaction read only', 'insert a', 'rollback']);
  db.script.query = when({ rollback: dbError('no') });
  expect(await failure(pool.transaction(work))).toBe(error);
  expect(evictions).toEqual(['reset-failed']);
  expect(db.committed).toEqual([]);
});

test('statements that were not awaited run in order, before the commit', async () => {
  const { pool, db, run } = setUp({}, { query: 5 });
  await run(pool.transaction((tx) => void times(3, (at) => tx.query(`insert ${at}`))));
  expect(texts(db)).toEqual(['start transaction', 'insert 0', 'insert 1', 'insert 2', 'commit']);
});

test('refuses its own COMMIT, an open stream, and use after its end', async () => {
  const { pool, db, run, failure } = setUp();
  const misuse = { code: 'POOL_TRANSACTION_MISUSE' };
  const lease = await run(pool.acquire());
  expect(await failure(lease.transaction((tx) => tx.query('COMMIT')))).toMatchObject(misuse);
  const ended = await run(lease.transaction((tx) => tx));
  expect(await failure(ended.query('insert a'))).toMatchObject(misuse);
  expect(await failure(lease.transaction(() => (db.connections[0].streaming = true)))).toMatchObject(misuse);
  expect(db.count('insert a')).toBe(0);
});

describe('a transaction that the server has given up', () => {
  test.each([dbError('duplicate'), deadlock])('rejects though the callback hid: $message', async (cause) => {
    const { pool, db, failure } = setUp({}, { query: when({ 'insert bad': cause }) });
    const work = async (tx) => {
      for (const text of ['insert a', 'insert bad', 'insert b']) await tx.query(text).catch(ignore);
    };
    expect(await failure(pool.transaction(work))).toMatchObject({
      code: 'POOL_TRANSACTION_ROLLED_BACK',
      cause,
    });
    expect(db.committed).toEqual([]);
  });

  test('sends none of the statements that were queued behind the failure', async () => {
    const { pool, clock, db, failure } = setUp(
      {},
      { query: when({ 'insert 0': { ms: 5, error: deadlock } }) },
    );
    const work = (tx) => Promise.all(times(30, (at) => tx.query(`insert ${at}`)));
    expect(await failure(pool.transaction(work))).toBe(deadlock);
    await clock.advance(100);
    expect(db.committed).toEqual([]);
  });

  test('sends no outer statement while a savepoint is being undone', async () => {
    const { pool, clock, db, failure } = setUp(
      {},
      { query: (text) => (text === 'insert bad' ? deadlock : 10) },
    );
    const work = (tx) =>
      Promise.allSettled([
        tx.transaction((inner) => inner.query('insert bad')),
        clock.io(15).then(() => tx.query('insert a')),
      ]);
    await failure(pool.transaction(work));
    expect(db.committed).toEqual([]);
  });
});

describe('commit', () => {
  test('a link lost during it is an unknown outcome, and is never retried', async () => {
    const cause = dbError('reset by peer', 'lost');
    const { pool, db, failure } = setUp({}, { query: when({ commit: cause }) });
    const error = await failure(pool.transaction(ignore, { retries: 3 }));
    expect(error).toMatchObject({ code: 'POOL_COMMIT_UNKNOWN', cause });
    expect(db.count('start transaction')).toBe(1);
  });

  test('a timeout during it is an unknown outcome', async () => {
    const { pool, failure } = setUp({}, { query: when({ commit: HANG }) });
    const error = await failure(pool.transaction(ignore, { timeoutMs: 100 }));
    expect(error).toMatchObject({ code: 'POOL_COMMIT_UNKNOWN', cause: { code: 'POOL_QUERY_TIMEOUT' } });
  });

  test('a link lost before it is a known outcome', async () => {
    const { pool, db, failure } = setUp();
    const error = await failure(pool.transaction(() => db.kill(db.connections[0])));
    expect(error).toMatchObject({ code: 'POOL_CONNECTION_LOST' });
  });

  test("the server's own refusal is passed on", async () => {
    const error = dbError('deferred constraint');
    const { pool, failure } = setUp({}, { query: when({ commit: error }) });
    expect(await failure(pool.transaction(ignore))).toBe(error);
    expect(pool.stats().idle).toBe(1);
  });
});

describe('retries', () => {
  test('a retry waits for a transaction that was started beside it on the same lease', async () => {
    const conflicts = [conflict];
    const { pool, db, run } = setUp(
      {},
      { query: (text) => (text === 'insert a' ? conflicts.pop() : text === 'insert b' ? 50 : 0) },
    );
    const lease = await run(pool.acquire());
    const insert = (text) => lease.transaction((tx) => tx.query(text), { retries: 1 });
    await run(Promise.all([insert('insert a'), insert('insert b')]));
    expect(db.committed).toEqual(['insert b', 'insert a']);
  });

  test.each([
    [undefined, conflict, 1],
    [2, conflict, 3],
    [2, dbError('duplicate'), 1],
  ])('retries %s on %s runs the callback %i times', async (retries, error, runs) => {
    const { pool, db, failure } = setUp({}, { query: when({ 'insert a': error }) });
    expect(await failure(pool.transaction((tx) => tx.query('insert a'), { retries }))).toBe(error);
    expect(db.count('insert a')).toBe(runs);
  });

  test.each(['insert b', 'commit'])('a conflict at "%s" ends in exactly one commit', async (at) => {
    const conflicts = [deadlock, conflict];
    const { pool, db, run } = setUp({}, { query: (text) => (text === at ? conflicts.pop() : 0) });
    const work = (tx) => tx.query('insert a').then(() => tx.transaction((inner) => inner.query('insert b')));
    await run(pool.transaction(work, { retries: 2 }));
    expect(db.committed).toEqual(['insert a', 'insert b']);
  });
});

describe('limits', () => {
  test('an abort cancels the running statement and rolls back, keeping the connection', async () => {
    const { pool, clock, db, failure } = setUp({}, { query: when({ 'insert a': HANG }), cancel: 20 });
    const controller = new AbortController();
    const call = pool.transaction((tx) => tx.query('insert a'), { signal: controller.signal });
    await clock.advance(10);
    controller.abort('why');
    expect(await failure(call)).toBe('why');
    expect(clock.now()).toBe(10);
    await clock.advance(100);
    expect(db.log.slice(-3)).toEqual(['insert a', 'cancel', 'rollback']);
    expect(pool.stats().idle).toBe(1);
  });

  test('an abort just before the commit commits nothing', async () => {
    const { pool, db, failure } = setUp();
    const controller = new AbortController();
    const work = (tx) => tx.query('insert a').then(() => controller.abort('why'));
    expect(await failure(pool.transaction(work, { signal: controller.signal }))).toBe('why');
    expect(db.committed).toEqual([]);
  });

  test('timeoutMs covers the wait for a connection and all statements together', async () => {
    const { pool, clock, failure } = setUp({}, { connect: 40, query: 25 });
    const work = (tx) => tx.query('insert a').then(() => tx.query('insert b'));
    expect(await failure(pool.transaction(work, { timeoutMs: 100 }))).toMatchObject({
      code: 'POOL_QUERY_TIMEOUT',
    });
    expect(clock.now()).toBe(100);
  });

  test('timeoutMs frees the locks of a callback that waits on something else', async () => {
    const { pool, clock, db } = setUp();
    const work = (tx) => tx.query('insert a').then(() => clock.io(5000).then(() => tx.query('insert b')));
    const call = track(pool.transaction(work, { timeoutMs: 100 }));
    await clock.advance(101);
    expect(call.error).toMatchObject({ code: 'POOL_QUERY_TIMEOUT' });
    expect(db.log.at(-1)).toBe('rollback');
    await clock.advance(5000);
    expect(db.count('insert b')).toBe(0);
    expect(pool.stats()).toMatchObject({ idle: 1, evicted: 0 });
  });

  test('timeoutMs does not wait for a rollback that gets no answer', async () => {
    const { pool, clock, failure } = setUp({}, { query: when({ rollback: HANG }) });
    await failure(pool.transaction(() => clock.io(5000), { timeoutMs: 100 }));
    expect(clock.now()).toBe(100);
  });

  test('a callback that outlives its timeoutMs commits nothing through the lease', async () => {
    const { pool, clock, db, run, failure } = setUp();
    const lease = await run(pool.acquire());
    const work = () => clock.io(200).then(() => lease.query('insert a'));
    await failure(lease.transaction(work, { timeoutMs: 100 }));
    await clock.advance(500);
    expect(db.committed).toEqual([]);
  });
});
