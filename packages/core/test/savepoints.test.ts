import { expect, test } from 'vitest';
import { dbError, setUp, times, track, when } from './support/set-up.js';

const ignore = () => {};

test('a failed savepoint undoes only its own work', async () => {
  const { pool, db, run } = setUp({}, { query: when({ 'insert bad': dbError('duplicate') }) });
  await run(
    pool.transaction(async (tx) => {
      await tx.query('insert a');
      await tx
        .transaction(async (inner) => {
          await inner.transaction((innermost) => innermost.query('insert b'));
          await inner.query('insert bad');
        })
        .catch(ignore);
      await tx.transaction((inner) => inner.query('insert c'));
    }),
  );
  expect(db.committed).toEqual(['insert a', 'insert c']);
});

test("is a savepoint through the lease too, and inside the borrower's own BEGIN", async () => {
  const { pool, db, run } = setUp();
  const lease = await run(pool.acquire());
  await run(lease.transaction(() => lease.transaction((tx) => tx.query('insert a'))));
  await run(lease.query('begin').then(() => lease.transaction((tx) => tx.query('insert b'))));
  expect(db.committed).toEqual(['insert a']);
  expect(db.count('savepoint pool_savepoint_2') + db.count('savepoint pool_savepoint_1')).toBe(2);
});

test('a transaction that starts on a lease beside another waits, and commits by itself', async () => {
  const { pool, clock, db, run } = setUp();
  const lease = await run(pool.acquire());
  const first = lease.transaction(async (tx) => {
    await tx.query('insert a').then(() => clock.io(100));
    throw new Error('mine');
  });
  const second = clock.io(30).then(() => lease.transaction((tx) => tx.query('insert b')));
  expect(await run(Promise.allSettled([first, second]))).toMatchObject([
    { status: 'rejected' },
    { status: 'fulfilled' },
  ]);
  expect(db.committed).toEqual(['insert b']);
});

test('two transactions on a lease that wait for each other fail, and do not hang', async () => {
  const { pool, clock, run, failure } = setUp();
  const lease = await run(pool.acquire());
  const beside = clock.io(30).then(() => lease.transaction(ignore));
  expect(await failure(lease.transaction(() => beside))).toMatchObject({ code: 'POOL_TRANSACTION_MISUSE' });
});

test.each([{ isolation: 'serializable' }, { readOnly: true }, { retries: 1 }])(
  'refuses %j',
  async (options) => {
    const { pool, failure } = setUp();
    const error = await failure(pool.transaction((tx) => tx.transaction(ignore, options)));
    expect(error).toMatchObject({ code: 'POOL_TRANSACTION_MISUSE' });
  },
);

test.each(['use', 'transaction'])('calls made side by side inside %s take turns', async (method) => {
  const { pool, db, run } = setUp({}, { query: 2 });
  const step = (at) => async (tx) => {
    await tx.query(`insert ${at}`);
    if (at === 1) throw new Error('mine');
  };
  await run(pool[method]((scope) => Promise.allSettled(times(3, (at) => scope.transaction(step(at))))));
  expect(db.committed).toEqual(['insert 0', 'insert 2']);
});

test.each([
  ['one level down', (tx) => tx.transaction(() => tx.transaction(ignore))],
  [
    'one level down, with a sibling waiting,',
    (tx) => Promise.all([tx.transaction(() => tx.transaction(ignore)), tx.transaction(ignore)]),
  ],
  ['two levels down', (tx) => tx.transaction((inner) => inner.transaction(() => tx.transaction(ignore)))],
])('nesting through an outer tx from %s is refused, and does not hang', async (_, work) => {
  const { pool, failure } = setUp();
  expect(await failure(pool.transaction(work))).toMatchObject({ code: 'POOL_TRANSACTION_MISUSE' });
});

test('an inner transaction that was not awaited commits nothing', async () => {
  const { pool, clock, db, failure } = setUp();
  const work = async (tx) => {
    track(tx.transaction((inner) => clock.io(50).then(() => inner.query('insert a'))));
    await clock.io(10);
  };
  expect(await failure(pool.transaction(work))).toMatchObject({ code: 'POOL_TRANSACTION_MISUSE' });
  await clock.advance(100);
  expect(db.count('insert a')).toBe(0);
});
