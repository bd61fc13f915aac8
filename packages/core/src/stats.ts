import type { BudgetStats } from './options.js';

/** Running totals since the pool was made. */
export class Counters {
  /** Callers served, batched reads included. */
  acquired = 0;
  /** Callers that had to queue, counted when their wait ends, and the time that they waited. */
  waits = 0;
  waitMs = 0;
  /** Callers that got no connection in time. */
  timeouts = 0;
  /** Calls that passed their `timeoutMs`, or `queryTimeoutMs`, after they had got a connection. */
  queryTimeouts = 0;
  created = 0;
  connectFailures = 0;
  evicted = 0;
  /** Connections that were closed because their link had gone silent under a statement. */
  silentLinks = 0;
  leaks = 0;
  resets = 0;
  batches = 0;
  batchedReads = 0;
}

export interface PoolStats extends Counters {
  /** Open connections: `active`, `idle`, and those being probed or cleaned. */
  total: number;
  active: number;
  idle: number;
  /** Callers in the queue or held by a suspension. */
  waiting: number;
  /** The part of `active` and `waiting` that has `priority: 'low'`. */
  activeLow: number;
  waitingLow: number;
  connecting: number;
  closing: number;
  max: number;
  minIdle: number;
  /** Callers are running out of time in the queue, so the newest are served first. */
  overloaded: boolean;
  suspended: boolean;
  /** True once `close()` has finished. */
  closed: boolean;
  /** Present if the pool has one. */
  budget?: BudgetStats;
  /** Present when asked for; oldest first. */
  leases?: LeaseInfo[];
}

export interface LeaseInfo {
  connectionId: number;
  /** The server's own id for the connection, such as a process id, if the driver knows it. */
  serverId: number | string | undefined;
  inTransaction: boolean;
  ageMs: number;
  /** With its literals replaced by `?`. */
  lastStatement: string | undefined;
  /** The stack of the borrow, if call sites were being recorded. */
  callSite: string | undefined;
  longLived: boolean;
}

export function formatLease(lease: LeaseInfo): string {
  const { connectionId, serverId, inTransaction, ageMs, lastStatement, callSite } = lease;
  return [
    `connection ${connectionId}`,
    serverId === undefined ? '' : ` (server id ${serverId})`,
    ` held for ${ageMs} ms`,
    inTransaction ? ' with a transaction open' : '',
    lastStatement === undefined ? '' : `, last statement: ${lastStatement}`,
    callSite ? `\n${callSite}` : '',
  ].join('');
}
