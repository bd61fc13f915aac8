import assert from 'node:assert/strict';
import { sql, type Pool, type Queryable } from '@pool/core';
import { check, topic } from '../check.js';
import { outcome, times } from '../outcome.js';
import type { Rig } from '../rig.js';
import { RUNS_UNTIL_HOT, type Table } from '../table.js';

function jsonTable(rig: Rig): Promise<Table> {
  return rig.table(`doc ${'jsonType' in rig.harness ? rig.harness.jsonType : rig.textType}`);
}

/** Some drivers parse JSON, and others give its text. */
async function storedJson(pool: Pool, table: Table): Promise<unknown> {
  const { rows } = await pool.query(`select doc from ${table.name} where id = 1`);
  const doc = rows[0]?.doc;
  return typeof doc === 'string' && /^[[{]/.test(doc) ? JSON.parse(doc) : doc;
}

export const valueChecks = topic(
  'values',
  ['driver.queries'],
  [
    check('a result names its columns in order, even with no rows', [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      const read = async (id: number) =>
        (await pool.query(sql`select n, id as a from ${table.ref} where id = ${id}`)).columns;
      for (let run = 0; run < RUNS_UNTIL_HOT; run++)
        for (const columns of await Promise.all([1, 99, 2, 99].map(read)))
          assert.deepEqual(columns, ['n', 'a'], 'the columns are wrong');
      assert.deepEqual((await pool.query(table.add(1))).columns, [], 'the columns are wrong');
    }),

    check('on an idle lease, they are read during the call', ['harness.binaryType'], async (rig) => {
      const table = await rig.table(`bytes ${rig.harness.binaryType}`);
      const { dialect } = rig;
      const text = `update ${table.name} set n = ${dialect.placeholder(1)}, bytes = ${dialect.placeholder(2)} where id = 1`;
      const store = async (session: Queryable, n: number) => {
        const bytes = Buffer.of(n);
        const values = [n, bytes];
        const stored = session.query(text, values);
        values[0] = bytes[0] = 99;
        await stored;
        const [row] = (await session.query(table.read(1))).rows;
        assert.deepEqual([row?.n, row?.bytes], [n, Buffer.of(n)], 'a value was read after the call');
      };
      const pool = rig.pool({ max: 1 });
      for (let run = 0; run < RUNS_UNTIL_HOT; run++) {
        await pool.use((lease) => store(lease, run));
        await pool.transaction((tx) => store(tx, run));
      }
    }),

    check('sql.values inserts many rows, whatever the order of their keys', [], async (rig) => {
      const table = await rig.table();
      const rows = times(200, (at) => (at % 2 ? { id: 10 + at, n: at } : { n: at, id: 10 + at }));
      const { rowCount } = await rig.pool().query(sql`insert into ${table.ref} ${sql.values(rows)}`);
      assert.equal(rowCount, rows.length, 'the insert reports the wrong rowCount');
      assert.deepEqual(await table.contents(), {
        1: 0,
        2: 0,
        ...Object.fromEntries(rows.map(({ id, n }) => [id, n])),
      });
    }),

    check('sql.json stores objects and arrays as JSON', [], async (rig) => {
      const table = await jsonTable(rig);
      const pool = rig.pool({ max: 1 });
      for (let round = 0; round < 3; round++) {
        for (const doc of [[], [1, 'two', null], {}, { a: { b: ['"\\ż'] } }]) {
          await rig.succeeds(
            'the write',
            pool.query(sql`update ${table.ref} set doc = ${sql.json(doc)} where id = ${1}`),
          );
          assert.deepEqual(await storedJson(pool, table), doc, 'a value changed on its way');
        }
      }
    }),

    check('an ambiguous array gives the right result or an error', [], async (rig) => {
      const table = await jsonTable(rig);
      const pool = rig.pool({ max: 1 });
      for (let run = 0; run < RUNS_UNTIL_HOT; run++) {
        const read = await outcome(() =>
          pool.query(sql`select id from ${table.ref} where id not in (${[1, 3]})`),
        );
        if (read.ok)
          assert.deepEqual(
            read.value.rows.map(({ id }) => id),
            [2],
            'an array gave the wrong rows',
          );
        const write = await outcome(() =>
          pool.query(sql`update ${table.ref} set doc = ${[]} where id = ${1}`),
        );
        if (write.ok)
          assert.deepEqual(await storedJson(pool, table), [], 'an array was stored as something else');
      }
    }),

    check(
      'as many as the dialect allows work, and one more is refused unsent',
      ['a limit on values'],
      async (rig) => {
        const table = await rig.table();
        const pool = rig.pool();
        const { maxValues } = rig.dialect;
        const read = (count: number) =>
          pool.query(
            sql`select id from ${table.ref} where id in (${sql.join(times(count, (at) => at + 2))})`,
          );
        const error = await rig.fails('the longer list', () => read(maxValues + 1), 'POOL_INVALID_QUERY');
        assert.match(
          String(error).replace(/[\s,]/g, ''),
          new RegExp(String(maxValues)),
          'the error does not name the limit',
        );
        assert.equal(pool.stats().acquired, 0, 'the longer list took a connection');
        assert.equal((await rig.succeeds('the longest list', read(maxValues))).rowCount, 1);
      },
    ),
  ],
);
