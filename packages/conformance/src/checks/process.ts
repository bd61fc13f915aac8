import assert from 'node:assert/strict';
import { AsyncLocalStorage, createHook } from 'node:async_hooks';
import type { Pool } from '@pool/core';
import { check, topic } from '../check.js';
import { times } from '../outcome.js';
import type { Rig } from '../rig.js';

/** Node's own object behind a socket. */
interface TcpHandle {
  hasRef(): boolean | undefined;
  setKeepAlive(enable: boolean, delaySeconds: number): unknown;
}

/** Shows each socket that is made during `work`, on a pool that bypasses the proxy and its sockets. */
async function watchSockets(
  rig: Rig,
  seen: (handle: TcpHandle) => void,
  work: (pool: Pool) => Promise<unknown>,
): Promise<void> {
  let sockets = 0;
  const hook = createHook({
    init(_id, type, _trigger, resource) {
      if (type !== 'TCPWRAP') return;
      sockets++;
      seen(resource as TcpHandle);
    },
  }).enable();
  await work(rig.pool({ max: 2 }, rig.driver(rig.harness.url))).finally(() => hook.disable());
  assert.ok(sockets > 0, 'the driver opened no TCP socket');
}

export const processChecks = topic(
  'process',
  ['harness.url'],
  [
    check('idle connections do not keep the process alive', ['driver.link.unref'], async (rig) => {
      const handles: TcpHandle[] = [];
      await watchSockets(
        rig,
        (handle) => handles.push(handle),
        (pool) => rig.fill(pool, 2),
      );
      await rig.eventually('no socket holds the process', () => handles.every((handle) => !handle.hasRef()));
    }),

    check("callers keep their async context, and sockets retain nobody's", [], async (rig) => {
      const context = new AsyncLocalStorage<number>();
      const retained: unknown[] = [];
      const borrow = (pool: Pool, caller: number) =>
        pool.use(async (lease) => {
          assert.equal(context.getStore(), caller);
          await rig.harness.sessionId(lease);
          assert.equal(context.getStore(), caller);
        });
      await watchSockets(
        rig,
        () => retained.push(context.getStore()),
        (pool) => Promise.all(times(10, (caller) => context.run(caller, borrow, pool, caller))),
      );
      assert.deepEqual(new Set(retained), new Set([undefined]), "a socket was made in a caller's context");
    }),

    check('TCP keepalive is on, with a delay of a minute at most', [], async (rig) => {
      let delaySeconds = 0;
      const spy = (handle: TcpHandle) => {
        const setKeepAlive = handle.setKeepAlive.bind(handle);
        handle.setKeepAlive = (enable, seconds) => {
          delaySeconds = enable ? seconds : 0;
          return setKeepAlive(enable, seconds);
        };
      };
      await watchSockets(rig, spy, (pool) => rig.fill(pool, 1));
      assert.ok(delaySeconds > 0 && delaySeconds <= 60, "keepalive is off, or has the system's long delay");
    }),
  ],
);
