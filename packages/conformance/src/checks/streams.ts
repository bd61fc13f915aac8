import assert from 'node:assert/strict';
import { setTimeout as pause } from 'node:timers/promises';
import { sql, type Pool } from '@pool/core';
import { check, topic } from '../check.js';
import { outcome } from '../outcome.js';
import type { Rig } from '../rig.js';

const MILLION = 1_000_000;
const ROW_BYTES = 200;

async function column(rows: AsyncIterable<Record<string, unknown>>, name = 'n'): Promise<number[]> {
  const values = [];
  for await (const row of rows) values.push(Number(row[name]));
  return values;
}

async function readFirst(rows: AsyncIterable<unknown>): Promise<void> {
  for await (const row of rows) if (row) return;
  assert.fail('the stream had no rows');
}

async function assertFreed(rig: Rig, pool: Pool): Promise<void> {
  await rig.nextSession(pool);
  assert.equal(pool.stats().active, 0, 'the stream kept its lease');
}

export const streamChecks = topic(
  'streams',
  ['driver.queries.stream', 'harness.manyRows'],
  [
    check('a stream gives every row in order, with values bound', [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      const numbers = await column(pool.stream(rig.harness.manyRows(5000)));
      assert.equal(numbers.length, 5000, 'rows are missing');
      assert.ok(
        numbers.every((n, at) => n === at + 1),
        'rows are out of order',
      );
      const above = (id: number) =>
        column(pool.stream(sql`select id from ${table.ref} where id > ${id}`), 'id');
      assert.deepEqual([await above(1), await above(2)], [[2], []]);
      await assertFreed(rig, pool);
      assert.equal(pool.stats().created, 1, 'a stream cost a connection');
    }),

    check(
      'a slow reader holds the server back, and queryTimeoutMs spares it',
      ['harness.url'],
      async (rig) => {
        const pool = rig.pool({ max: 1, queryTimeoutMs: 300 });
        let rows = 0;
        for await (const row of pool.stream(rig.harness.manyRows(MILLION))) {
          assert.equal(Number(row.n), ++rows);
          if (rows === 1) {
            let seen;
            do {
              seen = rig.proxy.bytesToClient;
              await pause(400);
            } while (seen !== rig.proxy.bytesToClient);
            // The system's socket buffers take a few megabytes.
            assert.ok(seen < (MILLION * ROW_BYTES) / 4, `${seen} bytes were read ahead`);
          }
          if (rows === 5000) break;
        }
        assert.equal(rows, 5000, 'rows are missing');
      },
    ),

    check('leaving early, an abort and an error each free the connection', [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      await rig.succeeds('leaving early', readFirst(pool.stream(rig.harness.manyRows(MILLION))));
      await assertFreed(rig, pool);

      const controller = new AbortController();
      const rows = pool.stream(rig.harness.manyRows(MILLION), [], { signal: controller.signal });
      const reader = rows[Symbol.asyncIterator]();
      await reader.next();
      controller.abort();
      // The reader has not come back, and the connection is free all the same.
      await assertFreed(rig, pool);
      assert.equal(await rig.fails('the aborted stream', reader.next()), controller.signal.reason);

      await rig.fails('the bad stream', column(pool.stream('select n from conformance_no_such_table')));
      await assertFreed(rig, pool);
      await rig.fails('the bad stream', column(pool.stream(table.fragileRead(2))));
      await assertFreed(rig, pool);
    }),

    check('a lease and a transaction go on after a stream, read to its end or not', [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      const counters = sql`select n from ${table.ref} order by id`;
      await pool.use(async (lease) => {
        await readFirst(lease.stream(rig.harness.manyRows(20_000)));
        await rig.succeeds('the next statement', lease.query(table.add(1)));
        assert.deepEqual(await column(lease.stream(counters)), [1, 0], 'rows are missing');
      });
      const committed = pool.transaction(async (tx) => {
        await tx.query(table.add(2));
        assert.deepEqual(await column(tx.stream(counters)), [1, 1], 'the stream ran outside its transaction');
        await readFirst(tx.stream(rig.harness.manyRows(20_000)));
        await tx.query(table.add(2));
      });
      await rig.succeeds('the transaction', committed);
      await outcome(
        pool.transaction(
          async (tx) => {
            await readFirst(tx.stream(counters));
            await tx.query(table.add(2));
          },
          { rollback: true },
        ),
      );
      assert.deepEqual(await table.contents(), { 1: 1, 2: 2 }, 'the wrong work was committed');
    }),
  ],
);
