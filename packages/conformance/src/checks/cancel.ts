import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { CallOptions } from '@pool/core';
import { check, topic } from '../check.js';
import { errorOf, outcome, staysPending, valueOf } from '../outcome.js';
import type { Rig } from '../rig.js';

/** A write that was really cancelled does not happen when the lock that it waited for is freed. */
async function assertCancels(rig: Rig, limit: () => CallOptions): Promise<unknown> {
  const table = await rig.table();
  const pool = rig.pool({ max: 1 });
  const unlock = await rig.lock(table, 1);
  await rig.fill(pool, 1);
  const result = await rig.within(300, 'the write', outcome(pool.query(table.add(1), limit())));
  await rig.nextSession(pool);
  await unlock();
  await table.awaitWriters(1);
  assert.deepEqual(await table.contents(), { 1: 0, 2: 0 }, 'the write went on running on the server');
  assert.equal(pool.stats().evicted, 0, 'the cancel cost the connection');
  return errorOf(result, 'the write');
}

export const cancelChecks = topic(
  'cancel',
  ['driver.queries'],
  [
    check('an abort stops the statement on the server', ['driver.queries.cancel'], async (rig) => {
      let signal: AbortSignal | undefined;
      const error = await assertCancels(rig, () => ({ signal: (signal = AbortSignal.timeout(200)) }));
      assert.equal(error, signal?.reason);
    }),

    check('timeoutMs stops the statement on the server', ['driver.queries.cancel'], async (rig) => {
      const error = await assertCancels(rig, () => ({ timeoutMs: 200 }));
      errorOf({ ok: false, error }, 'the write', 'POOL_QUERY_TIMEOUT');
    }),

    check('queryTimeoutMs bounds a statement by every route', ['driver.queries.cancel'], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      const unlock = await rig.lock(table, 1);
      const ways: Record<string, () => Promise<unknown>> = {
        'pool.query': () => pool.query(table.add(1)),
        'a transaction': () => pool.transaction((tx) => tx.query(table.add(1))),
      };
      for (const [route, run] of rig.routes())
        ways[route] = () => pool.use((lease) => run(lease, table.addText(1)));
      for (const [way, write] of Object.entries(ways)) {
        pool.configure({ queryTimeoutMs: 200 });
        await rig.fails(`the write of ${way}`, write, 'POOL_QUERY_TIMEOUT');
        pool.configure({ queryTimeoutMs: Infinity });
        await rig.nextSession(pool);
      }
      pool.configure({ queryTimeoutMs: 50 });
      const patient = outcome(pool.query(table.add(1, 10), { timeoutMs: 60_000 }));
      await staysPending(patient, 'a write with a limit of its own', 200);
      await unlock();
      valueOf(await rig.settles('the patient write', patient), 'the patient write');
      assert.deepEqual(await table.contents(), { 1: 10, 2: 0 }, 'a write went on running on the server');
    }),

    check('a late cancel never hits the next borrower', ['driver.queries.cancel'], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      // With latency, a cancel that needs a connection of its own arrives long after its statement has ended.
      for (const delayMs of rig.url ? [0, 20] : [0]) {
        const unlock = await rig.lock(table, 1);
        const controller = new AbortController();
        const lease = await pool.acquire();
        if (rig.url) rig.proxy.delay(delayMs);
        const quick = outcome(lease.query('select 1 as n', [], { signal: controller.signal }));
        if (delayMs > 0) await nextTurn();
        controller.abort();
        await quick;
        lease.release();
        const next = outcome(pool.query(table.add(1)));
        await staysPending(next, "the next borrower's write", 400);
        await unlock();
        valueOf(await rig.settles("the next borrower's write", next), "the next borrower's write");
      }
    }),

    check('an aborted transaction commits nothing', [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      const controller = new AbortController();
      const aborted = pool.transaction(
        async (tx) => {
          await tx.query(table.add(1));
          controller.abort();
        },
        { signal: controller.signal },
      );
      assert.equal(await rig.fails('the transaction', aborted), controller.signal.reason);
      await rig.nextSession(pool);
      assert.deepEqual(await table.contents(), { 1: 0, 2: 0 }, 'the wrong work was committed');
    }),
  ],
);
