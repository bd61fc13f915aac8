import type { Engine } from '../engine.js';
import { describeError, type PoolError } from '../errors.js';
import { describeLease, formatLease, readStats } from '../stats.js';
import type { Waiter } from './waiter.js';

const LEASES_NAMED = 3;

export interface Diagnosis {
  readonly reason: 'unreachable' | 'exhausted';
  readonly counts: Record<'total' | 'active' | 'idle' | 'waiting', number>;
  readonly explanation: string;
  readonly cause: unknown;
}

/** Says why callers are not being served. */
export function diagnose(engine: Engine): Diagnosis {
  const { total, active, idle, waiting, max } = readStats(engine);
  const counts = { total, active, idle, waiting };
  const cause = engine.connector.lastFailure ?? engine.checker.lastFailure;
  const failure = cause === undefined ? '' : ` Last connection failure: ${describeError(cause)}`;

  const inUse = active + engine.recycler.draining;
  if (inUse === 0 || (inUse < max && (cause !== undefined || engine.connector.opening > 0))) {
    const explanation = `The database is unreachable${inUse > 0 ? ' for new connections' : ''}.`;
    return {
      reason: 'unreachable',
      counts,
      cause,
      explanation: explanation + (failure || ' It has not answered.'),
    };
  }

  const lent = engine.bag.lentEntries();
  const noneWorking = lent.every((entry) => entry.holder !== 'query' && entry.session?.isWorking() !== true);
  let explanation = 'The pool is exhausted.';
  if (noneWorking && active > 0) {
    explanation +=
      waiting >= active
        ? ' No lease is running a statement, so the likely cause is that every borrower is waiting for a' +
          ' second connection: inside use() or transaction(), query through the lease, not the pool.' +
          ' Otherwise, look for a missing release().'
        : ' No lease is running a statement: look for a missing release().';
  }
  const oldest = lent
    .slice(0, LEASES_NAMED)
    .map((entry) => `\n  ${formatLease(describeLease(engine, entry))}`);
  if (oldest.length > 0) explanation += ` Oldest leases:${oldest.join('')}`;
  return { reason: 'exhausted', counts, cause, explanation };
}

/** Counts a timeout and builds its error. */
export function acquireTimeout(engine: Engine, waiter: Waiter, diagnosis: Diagnosis): PoolError {
  const { reason, counts, explanation, cause } = diagnosis;
  const waitedMs = Math.round(engine.clock.recent() - waiter.since.at);
  const message =
    `no connection after ${waitedMs} ms (total=${counts.total}, active=${counts.active}, ` +
    `idle=${counts.idle}, waiting=${counts.waiting}). ${explanation}`;
  const error = Object.assign(
    engine.error('POOL_ACQUIRE_TIMEOUT', message, cause),
    { reason, waitedMs },
    counts,
  );
  engine.counters.timeouts++;
  engine.events.emit('timeout', { error });
  return error;
}

export function acquireTimeouts(engine: Engine): (waiter: Waiter) => PoolError {
  const diagnosis = diagnose(engine);
  return (waiter) => acquireTimeout(engine, waiter, diagnosis);
}
