export type PoolErrorCode =
  | 'POOL_ACQUIRE_TIMEOUT'
  | 'POOL_CLOSED'
  | 'POOL_COMMIT_UNKNOWN'
  | 'POOL_CONNECT_FAILED'
  | 'POOL_CONNECTION_LOST'
  | 'POOL_DRIVER_TIMEOUT'
  | 'POOL_INVALID_OPTION'
  | 'POOL_INVALID_QUERY'
  | 'POOL_LEASE_RELEASED'
  | 'POOL_POSITION_LOST'
  | 'POOL_QUERY_TIMEOUT'
  | 'POOL_QUEUE_FULL'
  | 'POOL_SESSION_STATEMENT'
  | 'POOL_SUSPENDED'
  | 'POOL_TRANSACTION_MISUSE'
  | 'POOL_TRANSACTION_ROLLED_BACK'
  | 'POOL_UNSUPPORTED';

/** Match on `code`: the ESM and CommonJS builds each have their own copy of this class. */
export class PoolError extends Error {
  readonly code: PoolErrorCode;
  /** The pool's name, unless the error arose before there was a pool. */
  declare readonly pool?: string;
  /** The SQLSTATE of `cause`, if it has one. */
  declare readonly sqlState?: string;

  constructor(
    code: PoolErrorCode,
    message: string,
    { pool, cause }: { pool?: string; cause?: unknown } = {},
  ) {
    super(pool === undefined ? message : `Pool "${pool}": ${message}`, cause === undefined ? {} : { cause });
    this.code = code;
    if (pool !== undefined) this.pool = pool;
    const sqlState = sqlStateOf(cause);
    if (sqlState !== undefined) this.sqlState = sqlState;
  }

  static {
    this.prototype.name = 'PoolError';
  }
}

/** A string property of anything that was thrown. */
export function errorField(error: unknown, key: string): string | undefined {
  const value = (error as Record<string, unknown> | null | undefined)?.[key];
  return typeof value === 'string' ? value : undefined;
}

/** One line about a failure. Node's own AggregateError, from a connect, has an empty message. */
export function describeError(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(describeError).join('; ');
  return errorField(error, 'message') ?? String(error);
}

/** Whether a connect never reached the server. Any other failure shows that the server, or its host, is there. */
export function isUnreachable(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(isUnreachable);
  return /^(POOL_DRIVER_TIMEOUT|ETIMEDOUT|ETIMEOUT|EHOSTUNREACH|ENETUNREACH|ENETDOWN)$/.test(
    errorField(error, 'code') ?? '',
  );
}

function sqlStateOf(error: unknown): string | undefined {
  const state = errorField(error, 'sqlState') ?? errorField(error, 'code');
  // The digit tells a SQLSTATE from a system code such as EPIPE.
  return state !== undefined && /^(?=.*\d)[\dA-Z]{5}$/.test(state) ? state : undefined;
}

export function ignore(): void {
  // For failures that are already reported elsewhere or that nobody can act on.
}
