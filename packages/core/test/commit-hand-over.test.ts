import { expect, test } from 'vitest';
import { dbError, setUp, times, track } from './support/set-up.js';

/** The first COMMIT goes as `step` says, and all else takes 10 ms. */
async function behindCommit(step, options = {}) {
  let commits = 0;
  const query = (text) => (text === 'commit' && commits++ === 0 ? step : 10);
  const context = setUp({ max: 2, ...options }, { pipelined: true, query });
  const { pool, run, fill } = context;
  await fill(2);
  const held = await run(pool.acquire());
  const insert = (text, limits?) => track(pool.transaction((tx) => tx.query(text), limits));
  return { ...context, held, insert };
}

test("the next transaction starts before the last one's COMMIT is answered, which alone resolves that", async () => {
  const { pool, clock, db, insert } = await behindCommit(50);
  const first = insert('insert a');
  let startedWhile;
  const second = track(pool.transaction((tx) => ((startedWhile = first.state), tx.query('insert b'))));
  await clock.advance(30);
  expect([startedWhile, first.state]).toEqual(['pending', 'pending']);
  await clock.advance(200);
  expect([first.state, second.state, db.committed]).toEqual([
    'resolved',
    'resolved',
    ['insert a', 'insert b'],
  ]);
});

test.each([
  ['fails', dbError('deferred constraint'), 'deferred constraint'],
  ['loses its link', { ms: 10, error: dbError('gone', 'lost') }, 'may or may not'],
])('a COMMIT that %s harms only its own caller', async (_, step, message) => {
  const { clock, db, insert } = await behindCommit(step);
  const [first, second] = [insert('insert a'), insert('insert b')];
  await clock.advance(200);
  expect(first.error.message).toContain(message);
  expect([second.state, db.committed]).toEqual(['resolved', ['insert b']]);
});

test('the transaction behind a COMMIT that hangs moves on, and is stored once', async () => {
  const { pool, clock, db, held, insert } = await behindCommit(20_000);
  const [first, second] = [insert('insert a'), insert('insert b', { settings: { tenant: 'b' } })];
  await clock.advance(50);
  held.release();
  await clock.advance(200);
  expect([first.state, second.value.rows[0].given]).toEqual(['pending', { tenant: 'b' }]);
  await clock.advance(20_000);
  expect([first.state, db.committed]).toEqual(['resolved', ['insert b', 'insert a']]);
  expect(pool.stats()).toMatchObject({ idle: 2, evicted: 0 });
});

test('a caller that gives up behind a COMMIT does not cancel that', async () => {
  const { pool, clock, db, insert } = await behindCommit(80);
  const [first, second] = [insert('insert a'), insert('insert b', { timeoutMs: 40 })];
  await clock.advance(45);
  expect([second.error.code, db.count('cancel')]).toEqual(['POOL_QUERY_TIMEOUT', 0]);
  await clock.advance(500);
  expect([first.state, db.committed, pool.stats().idle]).toEqual(['resolved', ['insert a'], 1]);
});

test.each([
  ['a timeoutMs', { timeoutMs: 5000 }, {}],
  ['retries', { retries: 1 }, {}],
  ['queryTimeoutMs', {}, { queryTimeoutMs: 5000 }],
])('nobody starts behind a COMMIT that has %s', async (_, limits, options) => {
  const { pool, clock, insert } = await behindCommit(50, options);
  insert('insert a', limits);
  insert('insert b');
  await clock.advance(40);
  expect(pool.stats().waiting).toBe(1);
  await clock.advance(200);
});

test('a lease never starts behind a COMMIT', async () => {
  const { pool, clock, insert } = await behindCommit(50);
  insert('insert a');
  const lease = track(pool.acquire());
  await clock.advance(40);
  expect(lease.state).toBe('pending');
  await clock.advance(200);
});

test('no statement runs after its BEGIN has failed', async () => {
  const error = dbError('no');
  const { pool, db, failure } = setUp(
    {},
    { pipelined: true, query: (text) => (text.startsWith('start') ? error : 0) },
  );
  const work = (tx) => Promise.allSettled(times(2, (at) => tx.query(`insert ${at}`)));
  expect(await failure(pool.transaction(work))).toMatchObject({
    code: 'POOL_TRANSACTION_ROLLED_BACK',
    cause: error,
  });
  expect(db.committed).toEqual([]);
});

test.each([
  ['closing', (pool) => track(pool.close())],
  ['suspended', (pool) => pool.suspend()],
  ['soft-evicted', (pool) => pool.softEvict()],
])('it moves on in a pool that is %s', async (_, change) => {
  const { pool, clock, db, held, insert } = await behindCommit(20_000, { allowSuspension: true });
  const [first, second] = [insert('insert a'), insert('insert b')];
  await clock.advance(50);
  change(pool);
  held.release();
  await clock.advance(300);
  expect([first.state, second.state]).toEqual(['pending', 'resolved']);
  await clock.advance(20_000);
  expect([first.state, db.committed]).toEqual(['resolved', ['insert b', 'insert a']]);
});

test.each([(tx) => tx, (tx) => tx.connection])(
  'with nowhere to move, it times out as it would have in the queue, and commits nothing (%#)',
  async (route) => {
    const { pool, clock, db, insert } = await behindCommit(5000, { acquireTimeoutMs: 500 });
    const first = insert('insert a');
    const second = track(pool.transaction((tx) => route(tx).query('insert b')));
    await clock.advance(1000);
    expect([first.state, second.error?.code]).toEqual(['pending', 'POOL_ACQUIRE_TIMEOUT']);
    await clock.advance(5000);
    expect([first.state, db.committed, pool.stats().active]).toEqual(['resolved', ['insert a'], 1]);
  },
);

test.each([50, 20_000])(
  "the driver's own API keeps its order behind a COMMIT of %i ms, and is not stuck",
  async (ms) => {
    const { pool, clock, db, held, insert } = await behindCommit(ms);
    insert('insert a');
    const work = (tx) =>
      Promise.all([tx.connection.query('insert b'), tx.connection.query('insert c'), tx.query('insert d')]);
    const second = track(pool.transaction(work));
    await clock.advance(50);
    held.release();
    await clock.advance(300);
    expect(second.state).toBe('resolved');
    await clock.advance(20_000);
    expect(db.committed.filter((text) => text !== 'insert a')).toEqual(['insert b', 'insert c', 'insert d']);
  },
);

test('a held query of a transaction that has failed is never sent', async () => {
  const { pool, clock, db, insert } = await behindCommit(50);
  insert('insert a');
  let late;
  const work = (tx) => {
    late = track(tx.connection.query('insert b'));
    throw new Error('mine');
  };
  track(pool.transaction(work));
  await clock.advance(300);
  expect([late.error.code, db.committed, db.count('insert b')]).toEqual([
    'POOL_LEASE_RELEASED',
    ['insert a'],
    0,
  ]);
});
