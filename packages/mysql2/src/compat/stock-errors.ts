import { mapErrors, type DropInOptions } from '@pool/core/adapter';
import type { PoolConfig } from './options.js';

const failure = (message: string, cause: Error, fields = {}) =>
  Object.assign(new Error(message, { cause }), fields);

/** The errors that mysql2's pool gives in the same cases. */
export function toStockError(config: PoolConfig): DropInOptions<unknown>['toStockError'] {
  return mapErrors({
    closed: (cause) => failure('Pool is closed.', cause),
    connectTimeout: (cause) =>
      failure('connect ETIMEDOUT', cause, {
        errorno: 'ETIMEDOUT',
        code: 'ETIMEDOUT',
        syscall: 'connect',
        fatal: true,
      }),
    queueFull: (cause) =>
      config.waitForConnections
        ? failure('Queue limit reached.', cause, { code: 'POOL_ENQUEUELIMIT' })
        : failure('No connections available.', cause, { code: 'POOL_CONNLIMIT' }),
  });
}
