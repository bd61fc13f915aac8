import assert from 'node:assert/strict';
import { sql, type Lease, type Pool, type PoolOptions, type Queryable } from '@pool/core';
import { check, topic } from '../check.js';
import type { Rig } from '../rig.js';
import { RUNS_UNTIL_HOT, type Table } from '../table.js';

const MANY_STATEMENTS = 600;
const MOST_PREPARED = 500;

async function readRow(rig: Rig, from: Pool | Queryable, table: Table): Promise<unknown> {
  const { rows } = await rig.succeeds('the repeated statement', from.query(table.read(1)));
  return { ...rows[0] };
}

async function warm(rig: Rig, from: Pool | Queryable, table: Table): Promise<void> {
  for (let run = 0; run < RUNS_UNTIL_HOT; run++) await readRow(rig, from, table);
}

async function preparedAfter(rig: Rig, statements: number, options: PoolOptions): Promise<number> {
  const table = await rig.table();
  return rig.pool(options).use(async (lease) => {
    for (let at = 0; at < statements; at++) {
      const query = sql`select id as ${sql.identifier(`c${at}`)} from ${table.ref} where id = ${1}`;
      for (let run = 0; run < RUNS_UNTIL_HOT; run++)
        assert.equal((await lease.query(query)).rows[0]?.[`c${at}`], 1);
    }
    return rig.harness.preparedCount(lease);
  });
}

export const statementCacheChecks = topic(
  'statement cache',
  ['driver.queries'],
  [
    check(
      'statements that repeat are prepared, unless that is switched off',
      ['harness.preparedCount'],
      async (rig) => {
        assert.ok((await preparedAfter(rig, 10, {})) >= 10, 'the statements were not prepared');
        // The statement that counts may be prepared itself.
        assert.ok(
          (await preparedAfter(rig, 10, { statementCache: false })) <= 1,
          'statementCache: false is ignored',
        );
      },
    ),

    check('it is bounded, and closes what it evicts', ['harness.preparedCount'], async (rig) => {
      const count = await preparedAfter(rig, MANY_STATEMENTS, {});
      assert.ok(count <= MOST_PREPARED, `the server holds ${count} prepared statements`);
    }),

    check('a statement follows a change of its table, also inside a transaction', [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      const readers: ((lease: Lease) => Promise<unknown>)[] = [
        (lease) => readRow(rig, lease, table),
        (lease) =>
          lease.transaction(async (tx) => {
            await tx.query(table.add(2));
            return readRow(rig, tx, table);
          }),
        // Here it leaves together with the BEGIN.
        (lease) =>
          lease.transaction(async (tx) => {
            const row = await readRow(rig, tx, table);
            await tx.query(table.add(2));
            return row;
          }),
      ];
      for (const [at, read] of readers.entries()) {
        for (let run = 0; run < RUNS_UNTIL_HOT; run++) await pool.use(read);
        await warm(rig, pool, table);
        await table.drop();
        await table.create(`added_${at} int`);
        assert.deepEqual(
          await pool.use(read),
          { id: 1, n: 0, [`added_${at}`]: null },
          'the old shape was used',
        );
        assert.deepEqual(await table.contents(), { 1: 0, 2: Math.min(at, 1) });
      }
    }),

    check("a value follows a change of its column's type", [], async (rig) => {
      const table = await rig.table('amount int');
      const pool = rig.pool({ max: 1 });
      const store = (amount: number) =>
        pool.query(sql`update ${table.ref} set amount = ${amount} where id = ${1}`);
      for (let run = 0; run < RUNS_UNTIL_HOT; run++) await store(run);
      await table.drop();
      await table.create('amount float');
      await rig.succeeds('the repeated statement', store(1.5));
      assert.deepEqual(await readRow(rig, pool, table), { id: 1, n: 0, amount: 1.5 });
    }),

    check('a statement works after a reset, and after its own failure', ['driver.session'], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1, sessionReset: 'always' });
      for (let id = 3; id < 6; id++) {
        await pool.use(async (lease) => {
          await warm(rig, lease, table);
          await rig.fails('the duplicate key', lease.query(table.insert(1)));
          await rig.succeeds('the repeated statement', lease.query(table.insert(id)));
        });
      }
      assert.ok(pool.stats().resets >= 2, 'nothing was reset');
      assert.deepEqual(await table.contents(), { 1: 0, 2: 0, 3: 0, 4: 0, 5: 0 });
    }),

    check(
      'a statement follows a change of schema, and the change back',
      ['harness.otherSchema'],
      async (rig) => {
        const table = await rig.table();
        const pool = rig.pool({ max: 1 });
        const twin = `${rig.harness.otherSchema.name}.${table.name}`;
        await rig.observer.query(`create table ${twin} (id int primary key, elsewhere int)`);
        rig.defer(() => rig.observer.query(`drop table ${twin}`));
        await rig.observer.query(`insert into ${twin} (id, elsewhere) values (1, 5)`);
        for (const [route, run] of rig.routes()) {
          await pool.use(async (lease) => {
            await warm(rig, lease, table);
            await run(lease, rig.harness.otherSchema.use);
            for (let read = 0; read < 3; read++)
              assert.deepEqual(
                await readRow(rig, lease, table),
                { id: 1, elsewhere: 5 },
                `the old schema was used after ${route}`,
              );
          });
          assert.deepEqual(await readRow(rig, pool, table), { id: 1, n: 0 }, 'the other schema was used');
        }
      },
    ),
  ],
);
