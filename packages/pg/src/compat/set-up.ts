import { listenersDone } from '@pool/core/adapter';
import { promisify } from 'node:util';
import type pg from 'pg';

/** What pg itself adds to a client at its first query. */
const PG_MEMBERS = new Set(['activeQuery', '_activeQuery', 'hasExecuted']);

/**
 * Runs pg.Pool's hooks on a new physical client. The adapter records what they send, and restores it after
 * each reset. Resolves to whether they put members of their own on the client.
 */
export async function setUp(pool: pg.Pool, physical: pg.Client): Promise<boolean> {
  const { onConnect, verify } = pool.options;
  const listeners = pool.rawListeners('connect');
  if (!onConnect && !verify && listeners.length === 0) return false;
  const client = physical as unknown as pg.PoolClient;
  const before = new Set(Object.getOwnPropertyNames(client));
  await (onConnect?.(client) as unknown);
  await listenersDone(listeners.map((listener): unknown => Reflect.apply(listener, pool, [client])));
  if (verify) await promisify(verify)(client);
  return Object.getOwnPropertyNames(client).some((key) => !before.has(key) && !PG_MEMBERS.has(key));
}
