import type { DropInOptions, DropInPoolOptions } from '@pool/core/adapter';
import type { MssqlConfig } from '../config-types.js';
import type { MssqlConnection } from '../handle.js';
import { invalid } from '../setting-values.js';
import { stockError } from './errors.js';

export interface CompatConfig extends MssqlConfig {
  /** The options of `createPool`. They win over `pool`. */
  poolOptions?: DropInPoolOptions<MssqlConnection> | undefined;
}

const TARN_TIMEOUT_MS = 30_000;
/** Lets tedious report its own connect timeout, which is the error that callers know. */
const CONNECT_MARGIN_MS = 1000;
/** They pace tarn's own timers, or are TypeORM's. */
const WITHOUT_EFFECT = new Set([
  'destroyTimeoutMillis',
  'reapIntervalMillis',
  'createRetryIntervalMillis',
  'errorHandler',
]);

export function dropInOptions(config: CompatConfig): DropInOptions<MssqlConnection> {
  const {
    max,
    min,
    idleTimeoutMillis = TARN_TIMEOUT_MS,
    acquireTimeoutMillis,
    createTimeoutMillis,
    propagateCreateError = true,
    ...rest
  } = config.pool ?? {};
  for (const [key, value] of Object.entries<unknown>(rest)) {
    if (value !== undefined && !WITHOUT_EFFECT.has(key))
      throw invalid(`pool.${key} is not supported, because there is no tarn pool. See poolOptions.`);
  }
  const loginMs = config.options?.connectTimeout ?? config.connectionTimeout ?? config.timeout ?? 0;
  // Our own acquireTimeoutMs is what makes callers wait out an outage.
  const patience = propagateCreateError ? {} : { acquireTimeoutMs: acquireTimeoutMillis ?? TARN_TIMEOUT_MS };
  return {
    mapped: {
      max,
      minIdle: min,
      idleTimeoutMs: idleTimeoutMillis,
      acquireTimeoutMs: acquireTimeoutMillis,
      connectTimeoutMs:
        createTimeoutMillis ?? Math.min(Math.max(TARN_TIMEOUT_MS, loginMs + CONNECT_MARGIN_MS), 2 ** 31 - 1),
    },
    own: { ...patience, ...config.poolOptions },
    setUpHook: 'poolOptions.onConnect',
    borrowMethod: 'pool.transaction()',
    toStockError: stockError,
  };
}
