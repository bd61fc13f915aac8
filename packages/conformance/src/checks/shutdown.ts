import assert from 'node:assert/strict';
import type { LeaseInfo } from '@pool/core';
import { check, topic } from '../check.js';
import { errorOf, outcome, staysPending, times, valueOf } from '../outcome.js';

const RECLAIM_MS = 10_000;

export const shutdownChecks = topic(
  'shutdown',
  [],
  [
    check(
      'close() serves accepted callers, refuses new ones, and ends every session',
      ['harness.isOpen'],
      async (rig) => {
        const pool = rig.pool({ max: 2 });
        const ids = await rig.fill(pool, 2);
        const accepted = outcome(
          Promise.all(times(10, () => pool.use((lease) => rig.harness.sessionId(lease)))),
        );
        const closed = pool.close();
        await rig.fails('a new caller', pool.acquire(), 'POOL_CLOSED');
        valueOf(await rig.settles('the accepted callers', accepted), 'an accepted caller');
        await rig.succeeds('close()', Promise.all([closed, pool.close()]));
        await rig.sessionsEnd(ids);
      },
    ),

    check('close() lets a running statement finish', ['driver.queries'], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool();
      const unlock = await rig.lock(table, 1);
      await pool.ready();
      const write = outcome(pool.query(table.add(1)));
      const closed = outcome(pool.close());
      await staysPending(Promise.race([write, closed]), 'the blocked write', 200);
      await unlock();
      valueOf(await rig.settles('the write', write), 'the write');
      valueOf(await rig.settles('close()', closed), 'close()');
      assert.deepEqual(await table.contents(), { 1: 1, 2: 0 });
    }),

    check(
      'timeoutMs is a hard limit, even in a black hole',
      ['harness.url', 'driver.queries', 'driver.link'],
      async (rig) => {
        const pool = rig.pool({ max: 2 });
        await rig.fill(pool, 2);
        const lease = await pool.acquire();
        rig.proxy.blackHole();
        const stuck = outcome(lease.query('select 1 as n'));
        await rig.within(300, 'close()', pool.close({ timeoutMs: 200 }));
        errorOf(await rig.within(0, 'the stuck query', stuck), 'the stuck query', 'POOL_CLOSED');
        // A cancel for the stuck query may be under way, and has `validationTimeoutMs`.
        await rig.eventually(
          "the pool's sockets are dropped",
          () => rig.proxy.open <= rig.proxy.attempts - 2,
        );
      },
    ),

    check('close() takes back leases that sit unused for 10 s, and names them', [], async (rig) => {
      const reclaimed: LeaseInfo[] = [];
      const pool = rig.pool().on('reclaim', (lease) => reclaimed.push(lease));
      const [unused, streaming] = [await pool.acquire(), await pool.acquire()];
      await rig.harness.sessionId(unused);
      if ('abandonStream' in rig.harness) await rig.harness.abandonStream(streaming.connection);
      const closed = outcome(pool.close());
      await staysPending(closed, 'close()', RECLAIM_MS - 500);
      valueOf(await rig.settles('close()', closed), 'close()');
      assert.equal(reclaimed.length, 2);
      await rig.fails('the lease', () => rig.harness.sessionId(unused), 'POOL_LEASE_RELEASED');
    }),
  ],
);
