export type { ClusterOptions } from './cluster/arguments.js';
export { createCluster, type Cluster } from './cluster/cluster.js';
export type { ReplicaOptions, Replicas } from './cluster/replicas.js';
export type { ClusterStats, ReplicaState, ReplicaStats } from './cluster/stats.js';
export type {
  BatchCapability,
  BatchReport,
  Borrow,
  ConnectContext,
  ConnectionStatus,
  ConnectionWatcher,
  Driver,
  ErrorCapability,
  ErrorKind,
  LinkCapability,
  PipeliningCapability,
  Pooler,
  PositionCapability,
  QueryCapability,
  QueryRequest,
  QueryResult,
  ReplicationCapability,
  ServerPosition,
  SessionCapability,
  SessionReset,
  SessionSettings,
  SessionUse,
  StatusCapability,
} from './driver.js';
export { PoolError, type PoolErrorCode } from './errors.js';
export type { EvictReason, PoolEvents, PoolListener, PoolObserver } from './events.js';
export { failover, type FailoverOptions } from './failover.js';
export type { Health } from './health.js';
export type {
  AcquireOptions,
  Budget,
  BudgetStats,
  CallOptions,
  GivenSettings,
  LiveOptions,
  TransactionOptions,
} from './options.js';
export { createPool, type Pool } from './pool.js';
export { createBudget } from './pool/budget.js';
export type { Lease, PoolOptions, Queryable } from './session/queryable.js';
export type { Dialect, Isolation, SessionWord, Syntax, TransactionMode } from './sql/dialect.js';
export type { Hints, SessionNeed, Statement, StatementKind } from './sql/statement.js';
export { sql, type CompiledSql, type Sql } from './sql/tag.js';
export type { LeaseInfo, PoolStats } from './stats.js';
