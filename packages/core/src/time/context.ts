import { AsyncResource } from 'node:async_hooks';

const nobody = new AsyncResource('PoolUpkeep');

/** Runs `work` outside any caller's async context, so that its sockets and timers retain none. */
export function detached<T>(work: () => T): T {
  return nobody.runInAsyncScope(work);
}

/** Ties a callback to the async context of the current caller. Far cheaper than `AsyncResource.bind`. */
export function inCallerContext<A extends unknown[], R>(callback: (...args: A) => R): (...args: A) => R {
  const caller = new AsyncResource('PoolCallback');
  return function (this: unknown, ...args) {
    return caller.runInAsyncScope(callback, this, ...args);
  };
}
