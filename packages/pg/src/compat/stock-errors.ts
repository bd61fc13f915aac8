import { errorField, mapErrors, type DropInOptions } from '@pool/core/adapter';
import pg from 'pg';
import { rethrowAtCaller } from '../query-call.js';
import type { PoolConfig } from './options.js';

/** The errors that pg.Pool gives in the same cases. Its callers match on the text. */
export function toStockError(options: PoolConfig): DropInOptions<pg.Client>['toStockError'] {
  const connectTimeout = (cause: Error) =>
    new Error('Connection terminated due to connection timeout', { cause });
  return mapErrors({
    closed: (cause) => new Error('Cannot use a pool after calling end on the pool', { cause }),
    connectTimeout,
    acquireTimeout(cause) {
      if (!options.connectionTimeoutMillis || options.poolOptions?.acquireTimeoutMs !== undefined)
        return cause;
      if (errorField(cause, 'reason') === 'unreachable') return connectTimeout(cause);
      return new Error('timeout exceeded when trying to connect', { cause });
    },
  });
}

/** An error of the server's gets the stack of the code that awaits it. Any other keeps its own. */
export function rethrowServerError(error: unknown): never {
  if (error instanceof pg.DatabaseError) rethrowAtCaller(error);
  throw error;
}
