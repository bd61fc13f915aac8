import type { PoolOptions as CoreOptions } from '@pool/core';
import { invalidTarget } from '@pool/core/adapter';
import type { PoolConnection, PoolOptions as StockOptions } from 'mysql2';
import { toSettings, withUrl } from '../config.js';
import type { Settings } from '../internals.js';

export interface PoolOptions extends StockOptions {
  /** Options of `@pool/core`. They win over mysql2's where the two overlap. */
  poolOptions?: CoreOptions<PoolConnection>;
}

/** `pool.config`, as on the stock pool. */
export interface PoolConfig {
  readonly connectionConfig: Settings;
  readonly waitForConnections: boolean;
  readonly connectionLimit: number;
  readonly maxIdle: number;
  readonly idleTimeout: number;
  readonly queueLimit: number;
  readonly resetOnRelease: boolean;
}

/** How often the stock pool looks for idle connections. */
const SWEEP_MS = 1000;
/** Lets mysql2's own timer, and so its own error, come first. */
const CONNECT_GRACE_MS = 1000;

export function readConfig(given: string | PoolOptions): PoolConfig {
  const options = withUrl(
    typeof given === 'string' ? given : ({ ...given, poolOptions: undefined } as PoolOptions),
  );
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

export function toCoreOptions(config: PoolConfig): CoreOptions<PoolConnection> {
  const { connectionLimit, maxIdle, idleTimeout, queueLimit } = config;
  const connectTimeout = Number(config.connectionConfig.connectTimeout);
  const idleMs = maxIdle === 0 ? SWEEP_MS : idleTimeout || SWEEP_MS;
  return {
    max: Math.min(connectionLimit || Infinity, Number.MAX_SAFE_INTEGER),
    maxWaiting: config.waitForConnections ? queueLimit || Infinity : 0,
    // The stock pool retires idle connections only under this condition.
    idleTimeoutMs: maxIdle < connectionLimit ? idleMs : Infinity,
    connectTimeoutMs: connectTimeout > 0 ? connectTimeout + CONNECT_GRACE_MS : Infinity,
    sessionReset: config.resetOnRelease ? 'always' : 'auto',
  };
}
