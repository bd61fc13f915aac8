import { setImmediate, setTimeout } from 'node:timers/promises';
import { isPromise } from 'node:util/types';
import type { ConnectionStatus } from '../driver.js';

/** A stock pool does not await its listeners, so one may itself be waiting for this connection. */
const LISTENER_WAIT_MS = 1000;

/** Waits, but not for long, for the promises that a drop-in's connect listeners returned. */
export async function listenersDone(outcomes: readonly unknown[]): Promise<void> {
  // Other thenables are left alone: the `then` of mysql2's Query throws, and a query builder's would run it.
  const promises = outcomes.filter(isPromise);
  // A rejection stays unhandled, as it would on the stock pool.
  const ends = promises.map((promise) => new Promise<void>((resolve) => void promise.finally(resolve)));
  await Promise.race([Promise.all(ends), setTimeout(LISTENER_WAIT_MS, undefined, { ref: false })]);
}

/** Waits until the listeners send nothing more: each answer may lead one to send another statement. */
export async function untilQuiet(session: {
  settle(): Promise<void>;
  state(): ConnectionStatus;
}): Promise<void> {
  do {
    await session.settle();
    await setImmediate();
  } while (session.state() === 'busy');
}
