import { PoolError, type PoolOptions } from '@pool/core';
import { errorField } from '@pool/core/adapter';
import type pg from 'pg';

export interface PoolConfig extends pg.PoolConfig {
  /** The options of `@pool/core`. They win over pg's where both say the same thing. */
  poolOptions?: PoolOptions<pg.Client>;
}

/** pg sets no limit, but a connect that hangs for ever would keep its slot for ever. */
const CONNECT_TIMEOUT_MS = 30_000;

/** pg.Pool's options, with its defaults applied, in the core's terms. */
export function mapOptions(options: pg.PoolOptions): PoolOptions<pg.Client> {
  const positive = (value: unknown) => (Number(value) > 0 ? Number(value) : undefined);
  const max = Math.min(Math.ceil(options.max), Number.MAX_SAFE_INTEGER);
  return {
    max,
    minIdle: Math.min(positive(options.min) ?? 0, max),
    idleTimeoutMs: positive(options.idleTimeoutMillis) ?? Infinity,
    maxLifetimeMs: (positive(options.maxLifetimeSeconds) ?? Infinity) * 1000,
    acquireTimeoutMs: positive(options.connectionTimeoutMillis),
    connectTimeoutMs: positive(options.connectionTimeoutMillis) ?? CONNECT_TIMEOUT_MS,
  };
}

/** The error that pg.Pool gives in the same case. Its callers match on the text. */
export function toStockError(error: unknown, options: PoolConfig): unknown {
  if (!(error instanceof PoolError)) return error;
  const connectTimeout = () => new Error('Connection terminated due to connection timeout', { cause: error });
  if (error.code === 'POOL_CLOSED')
    return new Error('Cannot use a pool after calling end on the pool', { cause: error });
  if (error.code === 'POOL_CONNECT_FAILED') {
    return errorField(error.cause, 'code') === 'POOL_DRIVER_TIMEOUT' ? connectTimeout() : error.cause;
  }
  const stockTimeout = options.connectionTimeoutMillis && options.poolOptions?.acquireTimeoutMs === undefined;
  if (error.code !== 'POOL_ACQUIRE_TIMEOUT' || !stockTimeout) return error;
  if (errorField(error, 'reason') === 'unreachable') return connectTimeout();
  return new Error('timeout exceeded when trying to connect', { cause: error });
}
