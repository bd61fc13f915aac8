import type { Attributes, Counter, Meter } from '@opentelemetry/api';
import type { PoolStats } from '@pool/core';

interface Definition {
  name: string;
  unit: string;
  description: string;
  read: (stats: PoolStats) => number;
  state?: 'idle' | 'used';
}

const CONNECTIONS = {
  name: 'db.client.connection.count',
  unit: '{connection}',
  description: 'Open connections',
};

const LEVELS: Definition[] = [
  { ...CONNECTIONS, state: 'idle', read: (stats) => stats.idle },
  { ...CONNECTIONS, state: 'used', read: (stats) => stats.total - stats.idle },
  define('db.client.connection.max', '{connection}', 'Most connections allowed', limit),
  define('db.client.connection.idle.max', '{connection}', 'Most idle connections allowed', limit),
  define('db.client.connection.idle.min', '{connection}', 'Idle connections kept ready', (s) => s.minIdle),
  define('db.client.connection.pending_requests', '{request}', 'Callers waiting now', (s) => s.waiting),
];

const TOTALS: Definition[] = [
  define('db.client.connection.timeouts', '{timeout}', 'Acquires that timed out', (s) => s.timeouts),
  define('pool.acquires', '{request}', 'Callers served', (s) => s.acquired),
  define('pool.waits', '{request}', 'Callers that had to queue', (s) => s.waits),
  define('pool.wait_time', 's', 'Time that all callers spent queueing', (s) => s.waitMs / 1000),
  define('pool.connect_failures', '{failure}', 'Connect attempts that failed', (s) => s.connectFailures),
  // Not from the `leak` event: a listener would silence the pool's own warning.
  define('pool.leaks', '{lease}', 'Leases held past leakThresholdMs', (s) => s.leaks),
  define('pool.resets', '{reset}', 'Session resets', (s) => s.resets),
];

function define(name: string, unit: string, description: string, read: Definition['read']): Definition {
  return { name, unit, description, read };
}

/** A sum never recovers from Infinity, so "no limit" is reported as 0. */
function limit({ max }: PoolStats): number {
  return max === Infinity ? 0 : max;
}

/** Follows one figure by adding its changes, so that pools of one name add up and a total never falls. */
class Series {
  readonly #counter: Counter;
  readonly #attributes: Attributes;
  readonly #read: Definition['read'];
  #reported: number;

  constructor(counter: Counter, attributes: Attributes, { read, state }: Definition, start: number) {
    this.#counter = counter;
    this.#attributes = state ? { ...attributes, 'db.client.connection.state': state } : attributes;
    this.#read = read;
    this.#reported = start;
  }

  /** Without `stats`, goes to 0. */
  update(stats: PoolStats | undefined): void {
    const value = stats ? this.#read(stats) : 0;
    this.#counter.add(value - this.#reported, this.#attributes);
    this.#reported = value;
  }
}

/** The series that `stats()` feeds: levels, which rise and fall, and totals, which count from `start`. */
export function statSeries(
  meter: Meter,
  attributes: Attributes,
  start: PoolStats,
): Record<'levels' | 'totals', Series[]> {
  return {
    levels: LEVELS.map((it) => new Series(meter.createUpDownCounter(it.name, it), attributes, it, 0)),
    totals: TOTALS.map((it) => new Series(meter.createCounter(it.name, it), attributes, it, it.read(start))),
  };
}
