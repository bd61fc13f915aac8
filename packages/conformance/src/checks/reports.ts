import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { inspect } from 'node:util';
import { sql, type Pool, type PoolEvents } from '@pool/core';
import { onFreshPools, queued, whenBatched } from '../batches.js';
import { check, topic } from '../check.js';
import { outcome, times } from '../outcome.js';
import { RUNS_UNTIL_HOT } from '../table.js';

const PRIVATE_VALUE = 918_273_645;

/** Records the query events, each with the caller in whose context it came. */
function listen(pool: Pool) {
  const context = new AsyncLocalStorage<string>();
  const events: (PoolEvents['query'] & { caller: string | undefined })[] = [];
  pool.on('query', (event) => {
    events.push({ ...event, caller: context.getStore() });
  });
  return { context, events };
}

export const reportChecks = topic(
  'reports',
  ['driver.queries'],
  [
    check(
      "each statement has one query event, in its caller's context and without values",
      [],
      async (rig) => {
        const table = await rig.table();
        const pool = rig.pool({ max: 1 });
        const { context, events } = listen(pool);
        const both = sql`select id from ${table.ref} where n < ${PRIVATE_VALUE}`;
        const duplicate = `insert into ${table.name} (id, n) values (1, 0)`;
        const calls: [caller: string, rowCount: number | 'error', call: () => Promise<unknown>][] = [
          ['pool.query', 2, () => pool.query(both)],
          ['a write', 1, () => pool.query(table.add(1))],
          ['a transaction', 2, () => pool.transaction((tx) => tx.query(both))],
          ['a failure', 'error', () => pool.query(duplicate)],
        ];
        for (const [route, run] of rig.routes()) {
          calls.push([route, 2, () => pool.use((lease) => run(lease, `select id from ${table.name}`))]);
          calls.push([`a failure of ${route}`, 'error', () => pool.use((lease) => run(lease, duplicate))]);
        }
        await Promise.all(calls.map(([caller, , call]) => outcome(context.run(caller, call))));
        await rig.eventually('every statement is reported', () => events.length >= calls.length);
        assert.deepEqual(
          events.map(({ caller, rowCount, error }) => [caller, error === undefined ? rowCount : 'error']),
          calls.map(([caller, rowCount]) => [caller, rowCount]),
          'the events do not match the statements',
        );
        for (const { waitMs, durationMs } of events)
          assert.ok(waitMs >= 0 && durationMs >= 0, 'an event has no times');
        assert.ok(!inspect(events, { depth: 8 }).includes(String(PRIVATE_VALUE)), 'an event shows a value');
      },
    ),

    check('each member of a batch has its own query event', ['driver.queries.batches'], (rig) =>
      onFreshPools(rig, async () => {
        const table = await rig.table();
        const pool = rig.pool({ max: 1 });
        const { context, events } = listen(pool);
        await whenBatched(pool, 3, async () => {
          events.length = 0;
          await queued(pool, () =>
            times(3, (id) => context.run(`caller ${id}`, () => pool.query(table.read(id)))),
          );
          await rig.eventually('every member is reported', () => events.length >= 3);
          assert.deepEqual(
            events.map(({ caller, rowCount }) => `${caller}: ${rowCount}`).sort(),
            ['caller 0: 0', 'caller 1: 1', 'caller 2: 1'],
            'the events do not match the statements',
          );
        });
      }),
    ),

    check(
      "a lease shows the server's id, and whether a transaction is open",
      ['driver.link.serverId'],
      async (rig) => {
        const pool = rig.pool();
        const shown = () => {
          const [lease] = pool.stats({ leases: true }).leases ?? [];
          return [String(lease?.serverId), lease?.inTransaction];
        };
        await pool.use(async (lease) => {
          const id = String(await rig.harness.sessionId(lease));
          assert.deepEqual(shown(), [id, false], 'the lease is described wrongly');
          await lease.transaction(async (tx) => {
            await rig.harness.sessionId(tx);
            assert.deepEqual(shown(), [id, true], 'the lease is described wrongly');
          });
          assert.deepEqual(shown(), [id, false], 'the lease is described wrongly');
        });
      },
    ),

    check("a statement's error has its caller's frame in the stack", [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      // Only a read can fail inside a batch.
      const bad = rig.driver().queries?.batches ? table.fragileRead(2) : table.insert(1);
      async function theCallerOfTheQuery(from: Pick<Pool, 'query'>): Promise<void> {
        await from.query(bad);
      }
      for (let run = 0; run < RUNS_UNTIL_HOT; run++) await pool.query(table.fragileRead(1));
      const calls = await queued(pool, () =>
        [
          ...times(3, () => theCallerOfTheQuery(pool)),
          pool.use(theCallerOfTheQuery),
          pool.transaction(theCallerOfTheQuery),
        ].map((call) => rig.fails('the bad statement', call)),
      );
      for (const error of calls)
        assert.match(
          String((error as Error | undefined)?.stack),
          /theCallerOfTheQuery/,
          "the stack lacks the caller's frame",
        );
    }),
  ],
);
