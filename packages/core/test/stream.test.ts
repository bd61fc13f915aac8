import { expect, test } from 'vitest';
import { dbError, HANG, setUp, track } from './support/set-up.js';

async function read(rows, most = Infinity) {
  const seen = [];
  for await (const { n } of rows) if (seen.push(n) === most) break;
  return seen;
}

test('gives every row, reads no chunk before it is needed, and borrows only when asked', async () => {
  const { pool, clock, db, run, heard } = setUp();
  const queries = heard('query');
  const rows = pool.stream('select many');
  await clock.advance(10);
  expect(db.log).toEqual([]);
  await run(rows.next());
  expect(db.count('fetch')).toBe(1);
  expect(await run(read(rows))).toEqual([1, 2, 3, 4, 5]);
  expect([pool.stats().idle, queries]).toMatchObject([1, [{ text: 'select many', rowCount: 6 }]]);
});

test.each([
  ['leaving early', {}, (pool) => read(pool.stream('select many', [100]), 3)],
  [
    'an error',
    { fetch: (chunk) => (chunk === 1 ? dbError('bad') : 0) },
    (pool) => read(pool.stream('select many')),
  ],
  ['a timeout', { fetch: HANG }, (pool) => read(pool.stream('select many', [], { timeoutMs: 50 }))],
  ['leaving one that is slow to close', { closeStream: HANG }, (pool) => read(pool.stream('select many'), 1)],
])('%s frees the connection, and keeps it', async (_, script, call) => {
  const { pool, run, evictions } = setUp({ max: 1 }, script);
  await run(call(pool).catch(() => {}));
  await run(pool.query('select 1'));
  expect(evictions).toEqual([]);
});

test('an abort frees the connection while the reader is elsewhere, and fails its next read', async () => {
  const { pool, run, failure } = setUp({ max: 1 });
  const controller = new AbortController();
  const rows = pool.stream('select many', [], { signal: controller.signal });
  await run(rows.next());
  controller.abort('why');
  await run(pool.query('select 1'));
  expect(await failure(rows.next())).toBe('why');
});

test('a transaction goes on after its stream, but a statement inside the loop is refused', async () => {
  const { pool, db, run } = setUp();
  const work = async (tx) => {
    for await (const { n } of tx.stream('select many')) {
      await expect(tx.query('insert inside')).rejects.toThrow('a stream is open');
      if (n === 1) break;
    }
    await tx.query('insert after');
  };
  await run(pool.transaction(work));
  expect(db.committed).toEqual(['insert after']);
});

test('a stream that is left open at release costs the connection, and fails its reader', async () => {
  const { pool, run, failure, evictions } = setUp();
  const rows = await run(
    pool.use((lease) => {
      const opened = lease.stream('select many');
      return opened.next().then(() => opened);
    }),
  );
  expect(await failure(read(rows))).toMatchObject({ code: 'POOL_LEASE_RELEASED' });
  expect(evictions).toEqual(['released-busy']);
});

test('close() takes back a stream that nobody reads', async () => {
  const { pool, clock, run } = setUp();
  await run(pool.stream('select many').next());
  const closed = track(pool.close());
  await clock.advance(10_100);
  expect(closed.state).toBe('resolved');
});

test('bad arguments reach the reader', async () => {
  const { pool, failure } = setUp();
  expect(await failure(read(pool.stream('select ?', 1)))).toMatchObject({ code: 'POOL_INVALID_QUERY' });
});
