import { setImmediate, setTimeout } from 'node:timers/promises';
import type { ConnectionState } from '../driver.js';

/** A stock pool does not await its listeners, so one may itself be waiting for this connection. */
const LISTENER_WAIT_MS = 1000;

/** Waits, but not for long, for what a drop-in's connect listeners returned. */
export async function listenersDone(outcomes: readonly unknown[]): Promise<void> {
  // A rejection stays unhandled, as it would on the stock pool.
  const ends = outcomes.map(
    (outcome) => new Promise<void>((resolve) => void Promise.resolve(outcome).finally(resolve)),
  );
  await Promise.race([Promise.all(ends), setTimeout(LISTENER_WAIT_MS, undefined, { ref: false })]);
}

/** Waits until the listeners send nothing more: each answer may lead one to send another statement. */
export async function untilQuiet(session: {
  settle(): Promise<void>;
  state(): ConnectionState;
}): Promise<void> {
  do {
    await session.settle();
    await setImmediate();
  } while (session.state() === 'busy');
}
