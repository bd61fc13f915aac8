import type { PoolOptions as CoreOptions } from '@pool/core';
import { invalidTarget, type DropInPoolOptions, type LazyOption } from '@pool/core/adapter';
import type { PoolConnection, PoolOptions as StockOptions } from 'mysql2';
import { toSettings, withUrl } from '../config.js';
import type { Settings } from '../internals.js';

export interface PoolOptions extends StockOptions {
  /** Options of `@pool/core`. They win over mysql2's where the two overlap. */
  poolOptions?: DropInPoolOptions<PoolConnection> & LazyOption;
}

/** `pool.config`, as on the stock pool. */
export interface PoolConfig {
  readonly connectionConfig: Settings;
  readonly waitForConnections: boolean;
  /** Assigning to it resizes the pool. */
  connectionLimit: number;
  readonly maxIdle: number;
  readonly idleTimeout: number;
  readonly queueLimit: number;
  readonly resetOnRelease: boolean;
}

/** How often the stock pool looks for idle connections. */
const SWEEP_MS = 1000;

export function readConfig(given: string | PoolOptions): PoolConfig {
  const options = withUrl(typeof given === 'string' ? given : withoutOurs(given));
  const count = (key: 'connectionLimit' | 'maxIdle' | 'idleTimeout' | 'queueLimit', fallback: number) => {
    // Programs pass Number(process.env.UNSET), and the stock pool takes that for the default.
    const value: unknown = options[key];
    if (Number.isNaN(Number(value))) return fallback;
    if (Number(value) < 0) throw invalidTarget('mysql2', `"${key}" must not be negative.`);
    return Number(value);
  };
  const connectionLimit = count('connectionLimit', 10);
  const { waitForConnections = true, resetOnRelease = false } = options as Record<string, unknown>;
  return {
    connectionConfig: toSettings(options),
    waitForConnections: Boolean(waitForConnections),
    connectionLimit,
    maxIdle: count('maxIdle', connectionLimit),
    idleTimeout: count('idleTimeout', 60_000),
    queueLimit: count('queueLimit', 0),
    resetOnRelease: Boolean(resetOnRelease),
  };
}

/** mysql2 warns of an option that it does not know. */
function withoutOurs(given: PoolOptions): StockOptions {
  const options = { ...given };
  delete options.poolOptions;
  return options;
}

export function toCoreOptions(config: PoolConfig): CoreOptions<PoolConnection> {
  const { connectionLimit, maxIdle, idleTimeout, queueLimit } = config;
  const connectTimeout = Number(config.connectionConfig.connectTimeout);
  const idleMs = maxIdle === 0 ? SWEEP_MS : idleTimeout || SWEEP_MS;
  return {
    max: maxOf(connectionLimit),
    maxWaiting: config.waitForConnections ? queueLimit || Infinity : 0,
    // The stock pool retires idle connections only under this condition.
    idleTimeoutMs: maxIdle < connectionLimit ? idleMs : Infinity,
    connectTimeoutMs: connectTimeout > 0 ? connectTimeout : Infinity,
    sessionReset: config.resetOnRelease ? 'always' : 'auto',
  };
}

/** To mysql2, a limit of 0 is none. */
export function maxOf(connectionLimit: number): number {
  return Math.min(connectionLimit === 0 ? Infinity : connectionLimit, Number.MAX_SAFE_INTEGER);
}
