import { PoolError, type Pool } from '@pool/core';
import { AsyncResource } from 'node:async_hooks';
import type { Client } from 'pg';
import { ListenConnection, type Subscriber } from './listen-connection.js';

export interface ListenOptions {
  /** Called when the channel is heard again after a gap. What was sent in the gap is lost, so catch up here. */
  onReconnect?: () => unknown;
  /** Gets what the callbacks throw, and why the connection was lost or is not back. Default: a process warning. */
  onError?: (error: unknown) => void;
  /** How often the connection is checked, and how long it may take to answer. Default 10 000. */
  heartbeatMs?: number;
}

export interface Subscription extends AsyncDisposable {
  readonly channel: string;
  /** The handler is not called again. With the pool's last subscription, its connection goes back. */
  unsubscribe(): Promise<void>;
}

/** The server cuts a longer name short, and would report its notifications under the shorter one. */
const MAX_CHANNEL_BYTES = 63;
const MAX_TIMER_MS = 2 ** 31 - 1;

const connections = new WeakMap<Pool<Client>, ListenConnection>();

const invalid = (problem: string) => new PoolError('POOL_INVALID_OPTION', `listen: ${problem}`);

/**
 * Calls `handler` with the payload of each notification on `channel`, and resolves once the server listens.
 * The name is case-sensitive, as in `pg_notify`. All of a pool's subscriptions share one of its connections,
 * which is replaced if it is lost. They end with the pool.
 */
export async function listen(
  pool: Pool<Client>,
  channel: string,
  handler: (payload: string) => unknown,
  options: ListenOptions = {},
): Promise<Subscription> {
  const { onReconnect, onError, heartbeatMs = 10_000 } = options;
  if (!('acquire' in (pool as object))) throw invalid('expected a pool. For a drop-in, pass pool.corePool.');
  if (
    typeof channel !== 'string' ||
    !/^[^\0]+$/.test(channel) ||
    Buffer.byteLength(channel) > MAX_CHANNEL_BYTES
  )
    throw invalid(`a channel's name must be a string of 1 to ${MAX_CHANNEL_BYTES} bytes.`);
  if (typeof handler !== 'function') throw invalid('the handler must be a function.');
  if (!(heartbeatMs > 0 && heartbeatMs <= MAX_TIMER_MS))
    throw invalid(`heartbeatMs must be above 0 and at most ${MAX_TIMER_MS}.`);

  const warn = (problem: string, error: unknown) =>
    process.emitWarning(`Listening to "${channel}": ${problem}: ${String(error)}`, {
      type: 'PoolWarning',
      code: 'POOL_LISTEN',
    });
  const caller = new AsyncResource('PoolSubscription');
  // A callback that throws must reach neither pg's parser nor the other subscribers.
  const call = (callback: () => unknown, failed = report) => {
    caller.runInAsyncScope(() => void new Promise((resolve) => resolve(callback())).catch(failed));
  };
  const report = (error: unknown): void => {
    const warnOf = (thrown: unknown) => warn('a callback failed', thrown);
    if (onError) call(() => onError(error), warnOf);
    else warnOf(error);
  };
  const subscriber: Subscriber = {
    channel,
    heartbeatMs,
    notified: (payload) => call(() => handler(payload)),
    resumed: () => onReconnect && call(onReconnect),
    interrupted(error, isNewGap) {
      if (onError) report(error);
      else if (isNewGap && !onReconnect) warn('notifications may be missed', error);
    },
  };

  const connection = connections.get(pool) ?? new ListenConnection(pool);
  connections.set(pool, connection);
  await connection.add(subscriber);
  const unsubscribe = () => connection.remove(subscriber);
  return { channel, unsubscribe, [Symbol.asyncDispose]: unsubscribe };
}
