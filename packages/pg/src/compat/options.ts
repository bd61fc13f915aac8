import type { PoolOptions } from '@pool/core';
import type { DropInPoolOptions, LazyOption } from '@pool/core/adapter';
import type pg from 'pg';

export interface PoolConfig extends pg.PoolConfig {
  /** The options of `@pool/core`. They win over pg's where both say the same thing. */
  poolOptions?: DropInPoolOptions<pg.Client> & LazyOption;
}

/** pg sets no limit, but a connect that hangs for ever would keep its slot for ever. */
const CONNECT_TIMEOUT_MS = 30_000;

/** pg.Pool's options, with its defaults applied, in the core's terms. */
export function mapOptions(options: pg.PoolOptions): PoolOptions<pg.Client> {
  const positive = (value: unknown) => (Number(value) > 0 ? Number(value) : undefined);
  const max = maxOf(options.max);
  return {
    max,
    minIdle: Math.min(positive(options.min) ?? 0, max),
    idleTimeoutMs: positive(options.idleTimeoutMillis) ?? Infinity,
    maxLifetimeMs: (positive(options.maxLifetimeSeconds) ?? Infinity) * 1000,
    acquireTimeoutMs: positive(options.connectionTimeoutMillis),
    connectTimeoutMs: positive(options.connectionTimeoutMillis) ?? CONNECT_TIMEOUT_MS,
  };
}

export function maxOf(max: number): number {
  return Math.min(Math.ceil(max), Number.MAX_SAFE_INTEGER);
}
