import assert from 'node:assert/strict';
import { setTimeout as pause } from 'node:timers/promises';
import { check, topic } from '../check.js';
import { errorOf, outcome, staysPending, times, valueOf } from '../outcome.js';

/** Outlasts the default `aliveBypassWindowMs`, within which a connection is trusted. */
const BYPASS_WINDOW_MS = 550;
const OVERRUN_MS = 100;

export const networkChecks = topic(
  'network',
  ['harness.url'],
  [
    check('ten silently dropped connections do not fail a 2 s acquire', [], async (rig) => {
      const pool = rig.pool({ acquireTimeoutMs: 10_000 });
      await rig.fill(pool, 10);
      pool.configure({ acquireTimeoutMs: 2000 });
      rig.proxy.dropLinks();
      await pause(BYPASS_WINDOW_MS);
      const caller = outcome(pool.use((lease) => rig.harness.sessionId(lease)));
      valueOf(await rig.within(2000, 'the next query', caller), 'the next query');
    }),

    check('in a black hole, acquire fails on time and recovers afterwards', [], async (rig) => {
      const pool = rig.pool();
      await rig.fill(pool, 2);
      rig.proxy.blackHole();
      await pause(BYPASS_WINDOW_MS);
      const caller = await rig.within(500 + OVERRUN_MS, 'acquire', outcome(pool.acquire({ timeoutMs: 500 })));
      assert.match(String(errorOf(caller, 'acquire', 'POOL_ACQUIRE_TIMEOUT')), /unreachable/);
      rig.proxy.dropLinks();
      rig.proxy.restore();
      await rig.nextSession(pool);
    }),

    check('in a black hole, a query is bounded by its signal or timeoutMs', ['driver.query'], async (rig) => {
      const pool = rig.pool({ max: 2, validationTimeoutMs: 1000 });
      const leases = await Promise.all([pool.acquire(), pool.acquire()]);
      const signal = AbortSignal.timeout(200);
      rig.proxy.blackHole();
      const queries = Promise.all([
        outcome(leases[0].query('select 1 as n', [], { timeoutMs: 200 })),
        outcome(leases[1].query('select 1 as n', [], { signal })),
      ]);
      const [timedOut, aborted] = await rig.within(200 + OVERRUN_MS, 'the queries', queries);
      errorOf(timedOut, 'the query with timeoutMs', 'POOL_QUERY_TIMEOUT');
      assert.equal(errorOf(aborted, 'the query with a signal'), signal.reason);
      for (const lease of leases) lease.release();
      rig.proxy.dropLinks();
      rig.proxy.restore();
      await rig.nextSession(pool);
    }),

    check(
      '200 callers make at most 30 attempts in 3 s, and are served 1.5 s after an outage',
      [],
      async (rig) => {
        const pool = rig.pool();
        rig.proxy.refuse();
        const callers = times(200, () => outcome(pool.use((lease) => rig.harness.sessionId(lease))));
        const first = Promise.race(callers);
        await staysPending(first, 'every caller', 3000);
        const { attempts } = rig.proxy;
        assert.ok(attempts >= 2 && attempts <= 30, `${attempts} connection attempts in 3 s`);
        rig.proxy.restore();
        await rig.within(1500, 'the first caller', first);
        for (const caller of await rig.settles('the callers', Promise.all(callers)))
          valueOf(caller, 'a caller');
      },
    ),
  ],
);
