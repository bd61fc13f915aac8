import assert from 'node:assert/strict';
import type { Driver, Pool, QueryRequest, Queryable } from '@pool/core';
import { check, topic } from '../check.js';
import { errorOf, outcome, staysPending, times, valueOf } from '../outcome.js';
import type { Rig } from '../rig.js';
import { firstState, observe } from '../session.js';
import { Signal } from '../signal.js';
import { RUNS_UNTIL_HOT, type Table } from '../table.js';

const FOLLOWERS = 3;

/** The driver, with a way to make the server refuse its next COMMIT and keep the transaction. */
function withSpoiledCommit(rig: Rig): [Driver<unknown>, spoil: () => void] {
  const driver = rig.driver();
  const { queries } = driver;
  assert.ok(queries);
  const { pipelining } = queries;
  let spoiling = false;
  const spoiled = (request: QueryRequest): QueryRequest => {
    if (!spoiling || request.statement.kind !== 'commit') return request;
    const statement = { ...request.statement, text: 'commit 1 2' };
    return Object.create(request, { statement: { value: statement } }) as QueryRequest;
  };
  const once = <T>(request: QueryRequest, send: (request: QueryRequest) => T): T => {
    const changed = spoiled(request);
    const sent = send(changed);
    if (changed !== request && sent !== undefined) spoiling = false;
    return sent;
  };
  const spoilable: typeof queries = {
    ...queries,
    run: (connection, request) => once(request, (changed) => queries.run(connection, changed)),
    pipelining: pipelining && {
      ...pipelining,
      commit: (connection, request) => once(request, (changed) => pipelining.commit?.(connection, changed)),
    },
  };
  return [{ ...driver, queries: spoilable }, () => (spoiling = true)];
}

/**
 * Starts a transaction that changes its session and inserts row 3, and has others waiting when it commits.
 * Each of those adds one to row 2.
 */
async function commitAheadOfOthers(
  rig: Rig,
  pool: Pool,
  table: Table,
  { beforeCommit, signal }: { beforeCommit?: () => unknown; signal?: AbortSignal } = {},
) {
  const state = firstState(rig);
  const follow = (amount: number) =>
    pool.transaction(async (tx) => {
      await tx.query(table.add(2, amount));
      return observe(tx, state);
    });
  let clean = '';
  for (let run = 0; run < RUNS_UNTIL_HOT; run++) clean = await follow(0);

  const [worked, othersWait] = [new Signal(), new Signal()];
  const work = async (tx: Queryable) => {
    await tx.query(state.set);
    await tx.query(table.insert(3));
    worked.give();
    await othersWait.given;
    beforeCommit?.();
  };
  const first = outcome(pool.transaction(work, { signal }));
  await rig.settles("the first transaction's work", worked.given);
  const others = outcome(Promise.all(times(FOLLOWERS, () => follow(1))));
  othersWait.give();

  const othersAreUnharmed = async () => {
    const seen = valueOf(await rig.settles('the other transactions', others), 'another transaction');
    assert.deepEqual(
      seen,
      times(FOLLOWERS, () => clean),
      "another transaction saw the first one's session",
    );
  };
  return { first, othersAreUnharmed };
}

async function assertCommitted(table: Table, first: boolean): Promise<void> {
  const expected = { 1: 0, 2: FOLLOWERS, ...(first && { 3: 0 }) };
  assert.deepEqual(await table.contents(), expected, 'the wrong work was committed');
}

/** A table on which the COMMIT of an insert waits until the returned function is called. */
async function tableWithHangingCommit(rig: Rig): Promise<[Table, unlock: () => Promise<void>]> {
  const [table, locked] = [await rig.table(), await rig.table()];
  await rig.outside(rig.harness.atCommit(table.name, locked.addText(1)));
  return [table, await rig.lock(locked, 1)];
}

export const commitChecks = topic(
  'begin and commit',
  ['driver.queries'],
  [
    check('no statement runs after a BEGIN that failed', [], async (rig) => {
      const table = await rig.table();
      const { dialect } = rig;
      const begin: typeof dialect.begin = (mode) =>
        mode.isolation ? ['start transaction 1 2'] : dialect.begin(mode);
      const driver = rig.driver();
      const queries = driver.queries && { ...driver.queries, dialect: { ...dialect, begin } };
      const pool = rig.pool({ max: 1 }, { ...driver, queries });
      const writes: Record<string, (tx: Queryable) => Promise<unknown>> = {
        'a hot statement': (tx) => tx.query(table.add(1)),
      };
      for (const [route, run] of rig.routes()) writes[route] = (tx) => run(tx, table.addText(1));
      for (let run = 0; run < RUNS_UNTIL_HOT; run++) await pool.transaction((tx) => tx.query(table.add(2)));

      for (const [way, write] of Object.entries(writes)) {
        const carryOn = async (tx: Queryable) => {
          await Promise.all(times(2, () => outcome(() => write(tx))));
          await outcome(() => write(tx));
        };
        const [, failed] = await Promise.all([
          pool.transaction((tx) => tx.query(table.add(2))),
          rig.settles('the transaction', outcome(pool.transaction(carryOn, { isolation: 'serializable' }))),
          pool.transaction((tx) => tx.query(table.add(2))),
        ]);
        assert.equal((await table.contents())[1], 0, `a write of ${way} ran outside its transaction`);
        errorOf(failed, 'the transaction');
      }
      assert.equal((await table.contents())[2], RUNS_UNTIL_HOT + 2 * Object.keys(writes).length);
    }),

    check(
      'transaction() resolves only when the server has confirmed the commit',
      ['harness.url'],
      async (rig) => {
        const table = await rig.table();
        const pool = rig.pool({ max: 1 });
        const worked = new Signal();
        const first = outcome(
          pool.transaction(async (tx) => {
            await tx.query(table.add(1));
            rig.proxy.blackHole();
            worked.give();
          }),
        );
        const second = outcome(pool.transaction((tx) => tx.query(table.add(2))));
        await rig.settles("the transaction's work", worked.given);
        await staysPending(Promise.race([first, second]), 'the unconfirmed transaction');
        rig.proxy.restore();
        for (const result of await rig.settles('the transactions', Promise.all([first, second])))
          valueOf<unknown>(result, 'the transaction');
        assert.deepEqual(await table.contents(), { 1: 1, 2: 1 }, 'the wrong work was committed');
      },
    ),

    check(
      'a COMMIT that the server refuses harms only its own caller',
      ['harness.sessionStates'],
      async (rig) => {
        const table = await rig.table();
        const [driver, spoil] = withSpoiledCommit(rig);
        const scene = await commitAheadOfOthers(rig, rig.pool({ max: 1 }, driver), table, {
          beforeCommit: spoil,
        });
        errorOf(await rig.settles('the first transaction', scene.first), 'the first transaction');
        await scene.othersAreUnharmed();
        await assertCommitted(table, false);
      },
    ),

    check(
      'a COMMIT that gets no answer holds up nobody else',
      ['harness.url', 'harness.sessionStates'],
      async (rig) => {
        const table = await rig.table();
        const pool = rig.pool({ max: 1 });
        const scene = await commitAheadOfOthers(rig, pool, table, {
          beforeCommit: () => rig.proxy.dropLinks(),
        });
        await staysPending(scene.first, 'the first transaction');
        pool.configure({ max: 2 });
        await scene.othersAreUnharmed();
        rig.proxy.reset();
        errorOf(
          await rig.settles('the first transaction', scene.first),
          'the first transaction',
          'POOL_COMMIT_UNKNOWN',
        );
        await assertCommitted(table, false);
      },
    ),

    check(
      'a COMMIT that a deferred trigger fails harms only its own caller',
      ['harness.atCommit', 'harness.sessionStates'],
      async (rig) => {
        const [table, other] = [await rig.table(), await rig.table()];
        await rig.outside(
          rig.harness.atCommit(table.name, `insert into ${other.name} (id, n) values (1, 0)`),
        );
        const scene = await commitAheadOfOthers(rig, rig.pool({ max: 1 }), table);
        errorOf(await rig.settles('the first transaction', scene.first), 'the first transaction');
        await scene.othersAreUnharmed();
        await assertCommitted(table, false);
      },
    ),

    check(
      'a COMMIT that waits for a lock holds up nobody else',
      ['harness.atCommit', 'harness.sessionStates'],
      async (rig) => {
        const [table, unlock] = await tableWithHangingCommit(rig);
        const pool = rig.pool({ max: 2 });
        const spare = await pool.acquire();
        const scene = await commitAheadOfOthers(rig, pool, table);
        await staysPending(scene.first, 'the first transaction');
        spare.release();
        await scene.othersAreUnharmed();
        await unlock();
        valueOf(await rig.settles('the first transaction', scene.first), 'the first transaction');
        // Whatever was written behind the COMMIT has run by the time that the pool has closed.
        await rig.settles('close()', pool.close());
        await table.awaitWriters(2);
        await assertCommitted(table, true);
      },
    ),

    check(
      'nobody is cancelled in place of a COMMIT',
      ['harness.atCommit', 'harness.sessionStates', 'driver.queries.cancel'],
      async (rig) => {
        const [table, unlock] = await tableWithHangingCommit(rig);
        const controller = new AbortController();
        const scene = await commitAheadOfOthers(rig, rig.pool({ max: 1 }), table, {
          signal: controller.signal,
        });
        await staysPending(scene.first, 'the first transaction');
        controller.abort();
        errorOf(await rig.settles('the first transaction', scene.first), 'the first transaction');
        await scene.othersAreUnharmed();
        await unlock();
        await assertCommitted(table, false);
      },
    ),
  ],
);
