import assert from 'node:assert/strict';
import type { EvictReason, LeaseInfo, Pool } from '@pool/core';
import { check, topic } from '../check.js';
import { outcome, staysPending, times, valueOf } from '../outcome.js';

const RETIREMENTS: [EvictReason, (pool: Pool) => unknown][] = [
  ['lifetime', (pool) => pool.configure({ maxLifetimeMs: 50 })],
  ['idle', (pool) => pool.configure({ idleTimeoutMs: 50 })],
  ['soft-evict', (pool) => pool.softEvict()],
  ['requested', (pool) => pool.use((lease) => lease.evict())],
];

export const lifecycleChecks = topic(
  'lifecycle',
  [],
  [
    check(
      'a retired connection is closed on the server, with its reason',
      ['harness.isOpen'],
      async (rig) => {
        for (const [reason, retire] of RETIREMENTS) {
          const reasons: EvictReason[] = [];
          const pool = rig.pool().on('evict', (event) => reasons.push(event.reason));
          const ids = await rig.fill(pool, 1);
          await retire(pool);
          await rig.sessionsEnd(ids);
          await rig.eventually('the eviction is reported', () => reasons.length > 0);
          assert.deepEqual(reasons, [reason]);
        }
      },
    ),

    check('lowering max closes the surplus sessions', ['harness.isOpen'], async (rig) => {
      const pool = rig.pool();
      const ids = await rig.fill(pool, 3);
      pool.configure({ max: 1 });
      const kept = await rig.nextSession(pool);
      assert.ok(ids.includes(kept), 'every connection was closed');
      await rig.sessionsEnd(ids.filter((id) => id !== kept));
    }),

    check('suspend, softEvict and resume move callers to a new address', ['harness.url'], async (rig) => {
      const front = await rig.startProxy(rig.proxy);
      const pool = rig.pool({ allowSuspension: true, max: 2 }, rig.driver(rig.urlThrough(front)));
      await rig.fill(pool, 2);
      pool.suspend();
      const after = outcome(Promise.all(times(10, () => pool.use((lease) => rig.harness.sessionId(lease)))));
      await staysPending(after, 'the suspended callers');
      const newAddress = await rig.startProxy(rig.proxy);
      front.retarget(newAddress);
      pool.softEvict();
      pool.resume();
      valueOf(await rig.settles('the resumed callers', after), 'a resumed caller');
      await rig.eventually('the old links are closed', () => front.open === newAddress.open);
      assert.ok(newAddress.attempts > 0, 'the callers stayed on the old address');
    }),

    check(
      'a leak is reported with its last statement, and keeps its lease',
      ['driver.queries'],
      async (rig) => {
        for (const [route, run] of rig.routes()) {
          if (route === 'lease.connection' && rig.driver().expose === undefined) continue;
          const leaks: LeaseInfo[] = [];
          const pool = rig.pool().on('leak', (leak) => leaks.push(leak));
          const lease = await pool.acquire();
          await run(lease, "select 'a private value' as leaked");
          pool.configure({ leakThresholdMs: 20 });
          await rig.eventually('the leak is reported', () => leaks.length > 0);
          assert.equal(
            leaks[0]?.lastStatement,
            'select ? as leaked',
            `the last statement of ${route} is wrong`,
          );
          await rig.succeeds('the overdue lease', run(lease, 'select 1 as n'));
          lease.release();
        }
      },
    ),

    check('borrowers that all wait for a second connection are told so', [], async (rig) => {
      const pool = rig.pool({ max: 2 });
      const leases = await Promise.all(times(2, () => pool.acquire()));
      for (const lease of leases) await rig.harness.sessionId(lease);
      const nested = () =>
        rig.fails('the second borrow', pool.acquire({ timeoutMs: 100 }), 'POOL_ACQUIRE_TIMEOUT');
      // Either may time out first, and only that one sees both waiting.
      const errors = await Promise.all(times(2, nested));
      assert.match(
        errors.map(String).join(),
        /waiting for a second connection/,
        'the timeout does not name its likely cause',
      );
      for (const lease of leases) lease.release();
    }),
  ],
);
