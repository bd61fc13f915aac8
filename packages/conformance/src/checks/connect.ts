import assert from 'node:assert/strict';
import { inspect } from 'node:util';
import { check, topic } from '../check.js';
import { errorOf, outcome, staysPending, times, valueOf } from '../outcome.js';
import type { Rig } from '../rig.js';

const WRONG_PASSWORD = 'not-the-Passw0rd';

function changed(url: string, parts: Partial<URL>): string {
  return Object.assign(new URL(url), parts).href;
}

async function assertRefusedAtOnce(rig: Rig, url: string): Promise<void> {
  const pool = rig.pool({}, rig.driver(url));
  const callers = Promise.all(times(3, () => outcome(pool.acquire())));
  for (const result of await rig.within(1500, 'the refused callers', callers)) {
    const error = errorOf(result, 'the connect', 'POOL_CONNECT_FAILED');
    assert.ok((error as Error).cause instanceof Error, "the driver's error is not the cause");
  }
}

export const connectChecks = topic(
  'connect',
  [],
  [
    check('one connection serves borrowers that come in turn', [], async (rig) => {
      const pool = rig.pool();
      const [first] = await rig.fill(pool, 1);
      assert.equal(await rig.nextSession(pool), first, 'the connection was not used again');
      assert.equal(pool.stats().created, 1);
    }),

    check('ready() fills minIdle with separate sessions', [], async (rig) => {
      const pool = rig.pool({ minIdle: 3, max: 3 });
      await pool.ready();
      assert.equal(pool.stats().idle, 3);
      assert.equal(new Set(await rig.fill(pool, 3)).size, 3, 'connections share a session');
    }),

    check('an attempt that times out drops its socket', ['harness.url'], async (rig) => {
      rig.proxy.blackHole();
      const ready = outcome(rig.pool({ connectTimeoutMs: 200 }).ready());
      errorOf(await rig.within(300, 'ready()', ready), 'ready()', 'POOL_CONNECT_FAILED');
      await rig.eventually('the socket is dropped', () => rig.proxy.attempts > 0 && rig.proxy.open === 0);
    }),

    check('a caller can abort, and close() ends the attempt', ['harness.url'], async (rig) => {
      const pool = rig.pool();
      const controller = new AbortController();
      rig.proxy.blackHole();
      const caller = outcome(pool.acquire({ signal: controller.signal }));
      await rig.eventually('the connect has begun', () => rig.proxy.open > 0);
      controller.abort();
      assert.equal(
        errorOf(await rig.within(0, 'the caller', caller), 'the caller'),
        controller.signal.reason,
      );
      await rig.within(100, 'close()', pool.close());
      await rig.eventually('the socket is dropped', () => rig.proxy.open === 0);
    }),

    check('a wrong password reaches callers at once', ['password', 'driver.errors'], (rig) =>
      assertRefusedAtOnce(rig, changed(rig.url, { password: WRONG_PASSWORD })),
    ),

    check('an unknown database reaches callers at once', ['harness.url', 'driver.errors'], (rig) =>
      assertRefusedAtOnce(rig, changed(rig.url, { pathname: '/conformance_no_such_database' })),
    ),

    check('a bad certificate reaches callers at once', ['harness.untrustedUrl', 'driver.errors'], (rig) =>
      assertRefusedAtOnce(rig, rig.harness.untrustedUrl),
    ),

    check('refreshed credentials get one more try', ['password', 'harness.refreshingDriver'], async (rig) => {
      const stale = [changed(rig.url, { password: WRONG_PASSWORD })];
      const driver = rig.harness.refreshingDriver(() => stale.pop() ?? rig.url);
      await rig.nextSession(rig.pool({}, driver));
      assert.equal(rig.proxy.attempts, 2);
    }),

    check("callers share what the server's connection limit allows", ['harness.limitedUrl'], async (rig) => {
      // MariaDB stops counting a session towards the limit once it has been reset.
      const rival = rig.pool({ sessionReset: 'never' }, rig.driver(rig.harness.limitedUrl));
      const pool = rig.pool({}, rig.driver(rig.harness.limitedUrl));
      await rig.fill(rival, 2);
      const sessions = outcome(
        Promise.all(times(30, () => pool.use((lease) => rig.harness.sessionId(lease)))),
      );
      await rig.eventually('the server refuses a connect', () => pool.stats().connectFailures > 0);
      await staysPending(sessions, 'the callers');
      await rival.close();
      valueOf(await rig.settles('the callers', sessions), 'a caller');
    }),

    check('no error, event or inspected object shows the password', ['password'], async (rig) => {
      const shown: Record<string, unknown> = {};
      const driver = rig.driver();
      const pool = rig.pool({ max: 1 }, driver).on('evict', (event) => (shown['an evict event'] = event));
      const refused = rig.pool({}, rig.driver(changed(rig.url, { password: WRONG_PASSWORD })));
      refused.on('connectFailed', (event) => (shown['a connectFailed event'] = event));
      const lease = await pool.acquire();
      Object.assign(shown, { driver, pool, lease, 'lease.connection': lease.connection });
      shown['a login error'] = await rig.fails('the login', refused.ready());
      shown['a timeout'] = await rig.fails('the second borrow', pool.acquire({ timeoutMs: 10 }));
      rig.proxy.reset();
      shown['a lost link'] = await rig.fails('the cut connection', () => rig.harness.sessionId(lease));
      lease.evict();
      await rig.eventually('the eviction is reported', () => 'an evict event' in shown);

      const { password } = new URL(rig.url);
      for (const [what, value] of Object.entries(shown)) {
        const text = inspect(value, { depth: 12, maxStringLength: null });
        for (const secret of [password, decodeURIComponent(password), WRONG_PASSWORD])
          assert.ok(!text.includes(secret), `${what} shows the password`);
      }
    }),
  ],
);
