import assert from 'node:assert/strict';
import { sql } from '@pool/core';
import { check, topic } from '../check.js';
import { outcome, times } from '../outcome.js';
import { RUNS_UNTIL_HOT } from '../table.js';

const AWKWARD_TEXTS = [
  "'); drop table users; --",
  'back\\slash \\\' "quoted" `ticks` [brackets]',
  '? $1 @p1 :name %s $$',
  'line\nbreak\tand /* comment */',
  'żółć 日本語 🙂',
  '',
  null,
];

export const queryChecks = topic(
  'queries',
  ['driver.queries'],
  [
    check('a result has its rows, and counts those returned or affected', [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool();
      const counts = [];
      for (const query of [
        table.insert(3, 7),
        sql`update ${table.ref} set n = n + ${1}`,
        table.add(99),
        sql`delete from ${table.ref} where id = ${2}`,
      ]) {
        const { rows, rowCount } = await pool.query(query);
        assert.deepEqual(rows, []);
        counts.push(rowCount);
      }
      assert.deepEqual(counts, [1, 3, 0, 1], 'writes report the wrong rowCount');
      const placeholder = rig.dialect.placeholder(1);
      const read = (least: number) =>
        pool.query(`select id, n from ${table.name} where id >= ${placeholder} order by id`, [least]);
      const { rows, rowCount } = await read(1);
      assert.deepEqual(
        rows.map((row) => ({ ...row })),
        [
          { id: 1, n: 1 },
          { id: 3, n: 8 },
        ],
      );
      assert.deepEqual([rowCount, (await read(4)).rowCount], [2, 0]);
    }),

    check('text and null come back as they were sent', [], async (rig) => {
      const table = await rig.table(`label ${rig.textType}`);
      const pool = rig.pool();
      // The second time round, the statements are hot.
      for (const text of [...AWKWARD_TEXTS, ...AWKWARD_TEXTS]) {
        await pool.query(sql`update ${table.ref} set label = ${text} where id = ${1}`);
        assert.equal((await pool.query(table.read(1))).rows[0]?.label, text, 'a value changed on its way');
      }
    }),

    check('an object or array given as a value never becomes SQL', [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool();
      for (const value of [{ id: 1 }, { toSqlString: () => 'id' }, ['id'], 'id', '0 or 1 = 1'])
        await outcome(pool.query(sql`update ${table.ref} set n = 1 where id = ${value}`));
      assert.deepEqual(await table.contents(), { 1: 0, 2: 0 }, 'a value was run as SQL');
    }),

    check('identifiers are quoted, and fragments nest', [], async (rig) => {
      const table = await rig.table();
      const name = 'odd "name" `with` [all] quotes';
      const filter = sql`id in (${sql.join([2, 3])}) and n = ${0}`;
      const query = sql`select id as ${sql.identifier(name)} from ${table.ref} where ${filter}`;
      const { rows } = await rig.succeeds('the query', rig.pool().query(query));
      assert.deepEqual(rows.map(Object.entries), [[[name, 2]]]);
    }),

    check('a 64-bit integer keeps its digits', [], async (rig) => {
      const table = await rig.table('big bigint');
      const pool = rig.pool();
      await pool.query(sql`update ${table.ref} set big = ${9007199254740993n} where id = ${1}`);
      for (let run = 0; run < RUNS_UNTIL_HOT; run++)
        assert.equal(
          String((await pool.query(table.read(1))).rows[0]?.big),
          '9007199254740993',
          'digits were lost',
        );
    }),

    check("an error reaches the caller as the driver's own API gives it", ['harness.native'], async (rig) => {
      const pool = rig.pool();
      const text = 'select n from conformance_no_such_table';
      const describe = (error: unknown) => {
        const { name, message, code } = error as NodeJS.ErrnoException;
        return { name, message, code };
      };
      const own = await rig.fails(
        'the statement',
        pool.use((lease) => rig.harness.native(lease.connection, text)),
      );
      for (let run = 0; run < RUNS_UNTIL_HOT; run++)
        assert.deepEqual(
          describe(await rig.fails('the statement', pool.query(text))),
          describe(own),
          'the error was changed',
        );
    }),

    check('statements that a lease starts together run in order', [], async (rig) => {
      const table = await rig.table();
      const seen = await rig.pool().use((lease) =>
        Promise.all(
          times(5, async () => {
            const [, read] = await Promise.all([lease.query(table.add(1)), lease.query(table.read(1))]);
            return read.rows[0]?.n;
          }),
        ),
      );
      assert.deepEqual(seen, [1, 2, 3, 4, 5], 'statements or their answers were out of order');
    }),
  ],
);
