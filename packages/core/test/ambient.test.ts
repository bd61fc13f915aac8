import { expect, test } from 'vitest';
import { dbError, setUp, times, track, when } from './support/set-up.js';

const misuse = { code: 'POOL_TRANSACTION_MISUSE' };
const ambient = { ambient: true };
const forTest = { ambient: true, rollback: true };
const inOrder = (scope, texts) =>
  texts.reduce((last, text) => last.then(() => scope.query(text)), Promise.resolve());

test("the pool's calls join it, on its one connection, and share its fate", async () => {
  const { pool, db, run, failure } = setUp({ max: 1 });
  const helpers = async () => {
    await pool.query('insert a');
    await pool.transaction(() => pool.query('insert b'));
    await pool.use((lease) => lease.query('insert c').then(() => lease.connection.query('insert d')));
    for await (const row of pool.stream('select many')) expect(row).toHaveProperty('n');
  };
  await failure(pool.transaction(() => helpers().then(() => Promise.reject(new Error('mine'))), ambient));
  expect(db.committed).toEqual([]);
  await run(pool.transaction(helpers, ambient));
  expect(db.committed).toEqual(['insert a', 'insert b', 'insert c', 'insert d']);
});

test('callers elsewhere, other pools and long-lived leases do not join', async () => {
  const { pool, clock, db, run } = setUp();
  const other = setUp({}, {}, { clock });
  const work = async () => {
    await other.pool.query('insert other');
    await pool.use((lease) => lease.query('insert long'), { longLived: true });
    await clock.io(50);
  };
  await run(
    Promise.all([pool.transaction(work, forTest), clock.io(10).then(() => pool.query('insert beside'))]),
  );
  expect([db.committed, other.db.committed]).toEqual([['insert long', 'insert beside'], ['insert other']]);
});

test.each([
  ['query', (pool) => pool.query('insert late')],
  ['transaction', (pool) => pool.transaction((tx) => tx.query('insert late'))],
  ['acquire', (pool) => pool.acquire()],
  ['stream', (pool) => pool.stream('select many').next()],
])('a %s that outlives it is refused', async (_, call) => {
  const { pool, clock, db, run } = setUp();
  const late = await run(pool.transaction(() => track(clock.io(50).then(() => call(pool))), ambient));
  await clock.advance(100);
  expect([late.error, db.committed]).toMatchObject([misuse, []]);
});

test('a lease that outlives it refuses work', async () => {
  const { pool, db, run, failure } = setUp();
  const [lease, handle] = await run(
    pool.transaction(() => pool.acquire().then((got) => [got, got.connection]), ambient),
  );
  expect(await failure(lease.query('insert a'))).toMatchObject(misuse);
  expect(await failure(handle.query('insert a'))).toMatchObject(misuse);
  expect(db.committed).toEqual([]);
});

test.each([(lease) => lease, (lease) => lease.connection])(
  "a borrower's own BEGIN, COMMIT and ROLLBACK become savepoints (%#)",
  async (route) => {
    const { pool, db, run } = setUp();
    const send = (...texts) => pool.use((lease) => inOrder(route(lease), texts));
    const work = async () => {
      await send('begin', 'insert a', 'commit', 'commit');
      await send('begin', 'insert b', 'rollback');
      await send('begin', 'insert left open');
      await pool.query('insert c');
      expect(db.committed).toEqual([]);
    };
    await run(pool.transaction(work, ambient));
    expect(db.committed).toEqual(['insert a', 'insert c']);
  },
);

test.each(['begin isolation level serializable', 'insert a; commit'])(
  '%j is refused inside it',
  async (text) => {
    const { pool, failure } = setUp();
    const work = () => pool.use((lease) => lease.connection.query(text));
    expect(await failure(pool.transaction(work, ambient))).toMatchObject(misuse);
  },
);

test('transactions that are started side by side inside it take turns', async () => {
  const { pool, db, run } = setUp({}, { query: 2 });
  const step = async (at) => {
    await pool.query(`insert ${at}`);
    if (at === 1) throw new Error('mine');
  };
  await run(
    pool.transaction(() => Promise.allSettled(times(3, (at) => pool.transaction(() => step(at)))), ambient),
  );
  expect(db.committed).toEqual(['insert 0', 'insert 2']);
});

test("it does not commit if a savepoint's rollback took a bystander's write", async () => {
  const { pool, clock, db, failure } = setUp();
  const failing = () => clock.io(50).then(() => Promise.reject(new Error('mine')));
  const work = () =>
    Promise.allSettled([pool.transaction(failing), clock.io(10).then(() => pool.query('insert a'))]);
  expect(await failure(pool.transaction(work, ambient))).toMatchObject(misuse);
  expect(db.committed).toEqual([]);
});

test('with rollback, code under test may use its own options and survive its errors', async () => {
  const { pool, db, run } = setUp({}, { query: when({ 'insert bad': dbError('duplicate') }) });
  const work = async () => {
    await pool.transaction((tx) => tx.query('insert a'), { isolation: 'serializable', retries: 2 });
    await pool.use((lease) =>
      inOrder(lease.connection, ['begin isolation level serializable', 'insert b', 'commit']),
    );
    await pool.query('insert bad').catch(() => {});
    await Promise.all(times(50, () => pool.query('insert c')));
    return db.connections[0].uncommitted.length;
  };
  expect(await run(pool.transaction(work, forTest))).toBe(52);
  expect(db.committed).toEqual([]);
});

test("joined calls keep the transaction's settings, and can add their own", async () => {
  const { pool, run } = setUp();
  const given = async (options) => (await pool.query('select 1', [], options)).rows[0].given;
  const work = async () => [await given({ settings: { b: 2 } }), await given()];
  expect(await run(pool.transaction(work, { ambient: true, settings: { a: 1 } }))).toEqual([
    { a: 1, b: 2 },
    { a: 1 },
  ]);
});

test("a borrower's savepoint that overtakes a queued write cannot lose it in silence", async () => {
  const { pool, db, failure } = setUp({}, { pipelined: true, query: 5 });
  const work = () =>
    Promise.all([
      pool.query('insert a'),
      pool.query('insert b'),
      pool.use((lease) => inOrder(lease.connection, ['begin', 'select 1', 'rollback'])),
    ]);
  expect(await failure(pool.transaction(work, ambient))).toMatchObject(misuse);
  expect(db.committed).toEqual([]);
});

test("it does not commit if a borrower's ROLLBACK fails", async () => {
  // As on MySQL, the error leaves the transaction usable.
  const query = (text, connection) => {
    connection.failed = false;
    return text.startsWith('rollback to') ? dbError('no such savepoint') : 0;
  };
  const { pool, db, failure } = setUp({}, { query });
  const work = async () => {
    await pool.use((lease) => inOrder(lease.connection, ['begin', 'insert a', 'rollback'])).catch(() => {});
    await pool.query('insert b');
  };
  expect(await failure(pool.transaction(work, ambient))).toMatchObject({
    code: 'POOL_TRANSACTION_ROLLED_BACK',
  });
  expect(db.committed).toEqual([]);
});

test("a borrower's COMMIT does not release a savepoint that went with another's", async () => {
  const { pool, clock, db, run } = setUp();
  const borrower = async (lease) => {
    await inOrder(lease.connection, ['begin', 'insert a']);
    await clock.io(50);
    await lease.connection.query('commit');
  };
  const work = () =>
    Promise.all([pool.transaction(() => clock.io(20)), clock.io(10).then(() => pool.use(borrower))]);
  await run(pool.transaction(work, ambient));
  expect(db.log.filter((text) => text.startsWith('release'))).toEqual(['release savepoint pool_savepoint_2']);
  expect(db.committed).toEqual(['insert a']);
});

test('joined calls keep the settings of the lease that it was started on', async () => {
  const { pool, run } = setUp({ settings: () => ({ tenant: 'default' }) });
  const work = (lease) => lease.transaction(() => pool.query('select 1'), ambient);
  const { rows } = await run(pool.use(work, { settings: { tenant: 'mine' } }));
  expect(rows[0].given).toEqual({ tenant: 'mine' });
});
