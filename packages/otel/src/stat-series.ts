import type { PoolStats } from '@pool/core';
import { define, type Definition, type Definitions } from './series.js';

const CONNECTIONS = {
  name: 'db.client.connection.count',
  unit: '{connection}',
  description: 'Open connections',
};

const LEVELS: Definition<PoolStats>[] = [
  { ...CONNECTIONS, attributes: { 'db.client.connection.state': 'idle' }, read: (stats) => stats.idle },
  {
    ...CONNECTIONS,
    attributes: { 'db.client.connection.state': 'used' },
    read: (stats) => stats.total - stats.idle,
  },
  define('db.client.connection.limit', '{connection}', 'Most connections allowed', limit),
  define('db.client.connection.idle.max', '{connection}', 'Most idle connections allowed', limit),
  define('db.client.connection.idle.min', '{connection}', 'Idle connections kept ready', (s) => s.minIdle),
  define('db.client.connection.pending_requests', '{request}', 'Callers waiting now', (s) => s.waiting),
  define(
    'pool.low_priority.pending_requests',
    '{request}',
    'Low-priority callers waiting',
    (s) => s.waitingLow,
  ),
  define('pool.low_priority.used', '{connection}', 'Held by low-priority callers', (s) => s.activeLow),
  define('pool.overloaded', '{pool}', 'Pools that are shedding load', (s) => Number(s.overloaded)),
];

const TOTALS: Definition<PoolStats>[] = [
  define('db.client.connection.timeouts', '{timeout}', 'Acquires that timed out', (s) => s.timeouts),
  define('pool.acquires', '{request}', 'Callers served', (s) => s.acquired),
  define('pool.waits', '{request}', 'Callers that had to queue', (s) => s.waits),
  define('pool.wait_time', 's', 'Time that all callers spent queueing', (s) => s.waitMs / 1000),
  define('pool.connect_failures', '{failure}', 'Connect attempts that failed', (s) => s.connectFailures),
  // Not from the `leak` event: a listener would silence the pool's own warning.
  define('pool.leaks', '{lease}', 'Leases held past leakThresholdMs', (s) => s.leaks),
  define('pool.resets', '{reset}', 'Session resets', (s) => s.resets),
  define('pool.query_timeouts', '{timeout}', 'Statements that timed out', (s) => s.queryTimeouts),
  define('pool.silent_links', '{connection}', 'Links found dead under a statement', (s) => s.silentLinks),
];

const BUDGET: Definition<PoolStats>[] = [
  define('pool.budget.limit', '{connection}', 'Most connections in the budget', (s) => s.budget?.max ?? 0),
  define('pool.budget.used', '{connection}', 'Connections of all its pools', (s) => s.budget?.used ?? 0),
  define(
    'pool.budget.waiting_pools',
    '{pool}',
    'Pools waiting for a slot',
    (s) => s.budget?.waitingPools ?? 0,
  ),
];

export function poolSeries({ budget }: PoolStats): Definitions<PoolStats> {
  return { levels: LEVELS, totals: TOTALS, gauges: budget ? BUDGET : [] };
}

/** A sum never recovers from Infinity, so "no limit" is reported as 0. */
function limit({ max }: PoolStats): number {
  return max === Infinity ? 0 : max;
}
