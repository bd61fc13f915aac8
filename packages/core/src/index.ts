export type {
  BatchOutcome,
  Borrow,
  ConnectionState,
  ConnectionWatcher,
  Driver,
  ErrorKind,
  OpaqueRelation,
  QueryRequest,
  QueryResult,
  Statement,
} from './driver.js';
export { PoolError, type PoolErrorCode } from './errors.js';
export type { EvictReason, PoolEvents, PoolListener, PoolObserver } from './events.js';
export { failover, type FailoverOptions } from './failover.js';
export type { Health } from './health.js';
export type { Lease, Queryable } from './lease.js';
export type {
  AcquireOptions,
  CallOptions,
  Isolation,
  LiveOptions,
  PoolOptions,
  SessionReset,
  TransactionOptions,
} from './options.js';
export { createPool, type Pool } from './pool.js';
export type { Dialect, Syntax, TransactionMode } from './queries/dialect.js';
export { sql, type Sql } from './queries/sql.js';
export type { LeaseInfo, PoolStats } from './stats.js';
