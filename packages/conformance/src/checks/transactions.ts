import assert from 'node:assert/strict';
import { setTimeout as pause } from 'node:timers/promises';
import type { Pool, Queryable, TransactionOptions } from '@pool/core';
import { check, topic } from '../check.js';
import { errorOf, outcome, type Outcome } from '../outcome.js';
import type { Rig } from '../rig.js';
import { Signal } from '../signal.js';
import type { Table } from '../table.js';

const MISTAKE = new Error('The callback gives up.');

/** Two transactions that each add to rows 1 and 2, in opposite order, so that one must lose. */
function deadlock(
  pool: Pool,
  table: Table,
  options: TransactionOptions,
  recover?: (tx: Queryable) => Promise<unknown>,
): Promise<Outcome[]> {
  const arrivals: (() => void)[] = [];
  const bothHoldALock = () =>
    new Promise<void>((resolve) => {
      if (arrivals.push(resolve) >= 2) for (const go of arrivals) go();
    });
  const cross = (first: number, second: number) =>
    pool.transaction(async (tx) => {
      await tx.query(table.add(first));
      await bothHoldALock();
      await tx.query(table.add(second)).catch(recover && (() => recover(tx)));
    }, options);
  return Promise.all([outcome(cross(1, 2)), outcome(cross(2, 1))]);
}

async function assertVictimCommitsNothing(
  rig: Rig,
  run: (tx: Queryable, text: string) => Promise<unknown>,
): Promise<void> {
  const table = await rig.table();
  const carryOn = (tx: Queryable) =>
    outcome(() => run(tx, `insert into ${table.name} (id, n) values (3, 0)`));
  const results = await deadlock(rig.pool(), table, {}, carryOn);
  const [loser, ...others] = results.filter((result) => !result.ok);
  assert.ok(loser && others.length === 0, 'exactly one transaction should have rejected');
  errorOf(loser, 'the victim', 'POOL_TRANSACTION_ROLLED_BACK');
  assert.deepEqual(await table.contents(), { 1: 1, 2: 1 }, "the victim's later write was committed");
}

export const transactionChecks = topic(
  'transactions',
  ['driver.queries'],
  [
    check('work is committed if the callback resolves, and rolled back if not', [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      assert.equal(await pool.transaction(async (tx) => (await tx.query(table.add(1))).rowCount), 1);
      const failing = pool.transaction(async (tx) => {
        await tx.query(table.add(2));
        throw MISTAKE;
      });
      assert.equal(await rig.fails('the transaction', failing), MISTAKE);
      assert.deepEqual(await table.contents(), { 1: 1, 2: 0 }, 'the wrong work was committed');
      assert.equal(pool.stats().evicted, 0);
    }),

    check('a nested transaction is a savepoint', [], async (rig) => {
      const table = await rig.table();
      await rig.pool().transaction(async (tx) => {
        await tx.query(table.insert(3));
        const abandoned = tx.transaction(async (inner) => {
          await inner.query(table.add(1));
          await inner.transaction((innermost) => innermost.query(table.insert(4)));
          throw MISTAKE;
        });
        assert.equal(await rig.fails('the nested transaction', abandoned), MISTAKE);
        await rig.fails(
          'the duplicate key',
          tx.transaction((inner) => inner.query(table.insert(1))),
        );
        await rig.succeeds(
          'the next savepoint',
          tx.transaction((inner) => inner.query(table.insert(5))),
        );
      });
      assert.deepEqual(await table.contents(), { 1: 0, 2: 0, 3: 0, 5: 0 }, 'the wrong work was committed');
    }),

    check('one that starts beside another on a lease does not become its savepoint', [], async (rig) => {
      const table = await rig.table();
      const second = await rig.pool().use(async (lease) => {
        const [started, givenUp] = [new Signal(), new Signal()];
        const first = lease.transaction(async (tx) => {
          await tx.query(table.add(1));
          started.give();
          await givenUp.given;
          throw MISTAKE;
        });
        await started.given;
        const beside = outcome(lease.transaction((tx) => tx.query(table.add(2))));
        await Promise.race([beside, pause(100)]);
        givenUp.give();
        await rig.fails('the first transaction', first);
        return rig.settles('the second transaction', beside);
      });
      if (!second.ok) errorOf(second, 'the second transaction', 'POOL_TRANSACTION_MISUSE');
      assert.deepEqual(
        await table.contents(),
        { 1: 0, 2: second.ok ? 1 : 0 },
        'the wrong work was committed',
      );
    }),

    check('an isolation level holds for its transaction alone', ['harness.isolationOf'], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      const levelWith = (options: TransactionOptions) =>
        pool.transaction(async (tx) => {
          await tx.query(table.read(1));
          return rig.harness.isolationOf(tx);
        }, options);
      const usual = await levelWith({});
      for (const isolation of ['read committed', 'repeatable read', 'serializable'] as const)
        assert.equal(await levelWith({ isolation }), isolation, 'the level was not applied');
      await pool.transaction((tx) => tx.query(table.read(1)), { isolation: 'serializable' });
      assert.equal(await levelWith({}), usual, 'the level reached the next borrower');
    }),

    check(
      'a read-only transaction refuses writes, and the next does not',
      ['read-only transactions'],
      async (rig) => {
        const table = await rig.table();
        const pool = rig.pool({ max: 1 });
        await pool.transaction((tx) => tx.query(table.read(1)), { readOnly: true });
        await rig.fails(
          'the write',
          pool.transaction((tx) => tx.query(table.add(1)), { readOnly: true }),
        );
        await pool.transaction((tx) => tx.query(table.add(2)));
        assert.deepEqual(await table.contents(), { 1: 0, 2: 1 });
      },
    ),

    check('after a swallowed error, it resolves only if it really committed', [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool();
      let committed = 0;
      for (const [route, run] of rig.routes()) {
        const result = await pool.use((lease) =>
          outcome(
            lease.transaction(async () => {
              await run(lease, table.addText(1));
              await rig.fails(
                'the duplicate key',
                run(lease, `insert into ${table.name} (id, n) values (2, 0)`),
              );
            }),
          ),
        );
        if (result.ok) committed++;
        else errorOf(result, 'the transaction', 'POOL_TRANSACTION_ROLLED_BACK');
        assert.deepEqual(
          await table.contents(),
          { 1: committed, 2: 0 },
          `the outcome was misreported with ${route}`,
        );
      }
    }),

    check(
      'a deadlock victim that carries on commits nothing, and rejects',
      ['harness.detectsDeadlocks'],
      (rig) => assertVictimCommitsNothing(rig, (tx, text) => tx.query(text)),
    ),

    check(
      "a deadlock victim that carries on through the driver's own API commits nothing",
      ['harness.detectsDeadlocks', 'harness.native'],
      (rig) => assertVictimCommitsNothing(rig, (tx, text) => rig.harness.native(tx.connection, text)),
    ),

    check(
      'a deadlock is retried only on request',
      ['harness.detectsDeadlocks', 'driver.errors'],
      async (rig) => {
        const table = await rig.table();
        const pool = rig.pool();
        const commits = async (options: TransactionOptions) =>
          (await deadlock(pool, table, options)).filter((result) => result.ok).length;
        assert.equal(await commits({ retries: 3 }), 2, 'the victim was not retried');
        assert.equal(await commits({}), 1, 'the victim was retried unasked');
        assert.deepEqual(await table.contents(), { 1: 3, 2: 3 });
      },
    ),

    check(
      'a link lost during commit is an unknown outcome, and is not retried',
      ['harness.url'],
      async (rig) => {
        const table = await rig.table();
        const work = async (tx: Queryable) => {
          await tx.query(table.add(1));
          rig.proxy.loseNextReply();
        };
        await rig.fails(
          'the transaction',
          rig.pool().transaction(work, { retries: 3 }),
          'POOL_COMMIT_UNKNOWN',
        );
        assert.deepEqual(await table.contents(), { 1: 1, 2: 0 });
      },
    ),

    check(
      'a connection killed before the commit rejects, with nothing committed',
      ['harness.kill'],
      async (rig) => {
        const table = await rig.table();
        const killed = rig.pool().transaction(async (tx) => {
          await tx.query(table.add(1));
          await rig.harness.kill(await rig.harness.sessionId(tx));
          await outcome(tx.query(table.add(2)));
        });
        await rig.fails('the transaction', killed);
        assert.deepEqual(await table.contents(), { 1: 0, 2: 0 });
      },
    ),
  ],
);
