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

    check(
      'in a black hole, a query is bounded by its signal or timeoutMs',
      ['driver.queries'],
      async (rig) => {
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
      },
    ),

    check(
      'with no timeout, a black-holed statement ends within 30 s, and a slow one goes on',
      ['driver.queries', 'driver.link.isRunning'],
      async (rig) => {
        const table = await rig.table();
        const unlock = await rig.lock(table, 1);
        const slow = outcome(rig.pool({ max: 1 }).query(table.add(1)));
        await staysPending(slow, 'the slow statement');
        // In the first case new connections work, and in the second the server cannot even be asked.
        const faults = (['dropLinks', 'blackHole'] as const).map(async (fault) => {
          const front = await rig.startProxy(rig.proxy);
          const pool = rig.pool({ max: 1 }, rig.driver(rig.urlThrough(front)));
          await pool.use(async (lease) => {
            await lease.query(table.read(2));
            front[fault]();
            const what = `the statement after ${fault}()`;
            errorOf(
              await rig.within(30_000, what, outcome(lease.query(table.read(2)))),
              what,
              'POOL_CONNECTION_LOST',
            );
          });
          front.restore();
          await rig.nextSession(pool);
        });
        await Promise.all(faults);
        await staysPending(slow, 'the slow statement', 1000);
        await unlock();
        valueOf(await rig.settles('the slow statement', slow), 'the slow statement');
      },
    ),

    check(
      'evict() frees the slot at once, whatever is pending',
      ['driver.queries', 'driver.link'],
      async (rig) => {
        const table = await rig.table();
        await rig.lock(table, 1);
        const pool = rig.pool({ max: 1, validationTimeoutMs: 60_000 });
        for (const [route, run] of rig.routes()) {
          for (const silent of [false, true]) {
            const lease = await pool.acquire();
            if (silent) rig.proxy.dropLinks();
            const write = outcome(run(lease, table.addText(1)));
            await staysPending(write, 'the write');
            lease.evict();
            await rig.nextSession(pool);
            errorOf(await rig.settles(`the write of ${route}`, write), `the write of ${route}`);
          }
        }
        await rig.settles('close()', pool.close());
      },
    ),

    check(
      'a release frees the slot of a read that gets no answer',
      ['driver.queries', 'driver.link'],
      async (rig) => {
        const table = await rig.table();
        const pool = rig.pool({ max: 1, validationTimeoutMs: 1000 });
        for (const [route, run] of rig.routes()) {
          const lease = await pool.acquire();
          rig.proxy.dropLinks();
          const read = outcome(run(lease, `select n from ${table.name}`));
          await staysPending(read, 'the read');
          lease.release();
          await rig.within(1000 + OVERRUN_MS, 'the next borrower', rig.nextSession(pool));
          errorOf(await rig.settles(`the read of ${route}`, read), `the read of ${route}`);
        }
      },
    ),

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
