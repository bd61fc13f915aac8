import type { Environment } from '../environment.js';
import { describeError, type PoolError } from '../errors.js';
import { formatLease, type PoolStats } from '../stats.js';
import { describeLease } from './describe-lease.js';
import type { Entry } from './entry.js';
import type { Waiter } from './waiter.js';

const LEASES_NAMED = 3;

/** The state of a pool whose callers are not being served. */
export interface Symptoms {
  readonly stats: PoolStats;
  /** Oldest lease first. */
  readonly lent: readonly Entry[];
  /** Released connections whose last statement has yet to end. */
  readonly draining: number;
  readonly waitsForBudget: boolean;
  readonly lastFailure: unknown;
}

export interface Diagnosis {
  readonly reason: 'unreachable' | 'exhausted' | 'too-many-connections' | 'budget';
  readonly explanation: string;
  readonly cause: unknown;
}

/** Says why callers are not being served. */
export function diagnose(env: Environment, symptoms: Symptoms): Diagnosis {
  const { stats, lastFailure: cause } = symptoms;
  const inUse = stats.active + symptoms.draining;
  if (symptoms.waitsForBudget) {
    const explanation = `The budget of ${stats.budget?.max ?? 0} connections that it shares with other pools is used up.`;
    return { reason: 'budget', cause, explanation: explanation + aboutLeases(env, symptoms) };
  }
  if (inUse > 0 && (inUse >= stats.max || (cause === undefined && stats.connecting === 0))) {
    return { reason: 'exhausted', cause, explanation: `The pool is exhausted.${aboutLeases(env, symptoms)}` };
  }
  const failure =
    cause === undefined ? ' It has not answered.' : ` Last connection failure: ${describeError(cause)}`;
  if (cause !== undefined && env.driver.errors?.classify(cause) === 'too-many-connections') {
    const explanation = `The server has too many connections. Lower max, or share a budget between pools.${failure}`;
    return { reason: 'too-many-connections', cause, explanation };
  }
  const explanation = `The database is unreachable${inUse > 0 ? ' for new connections' : ''}.${failure}`;
  return { reason: 'unreachable', cause, explanation };
}

function aboutLeases(env: Environment, { lent, stats }: Symptoms): string {
  if (lent.length === 0) return '';
  const oldest = lent.slice(0, LEASES_NAMED).map((entry) => `\n  ${formatLease(describeLease(env, entry))}`);
  const anyWorking = lent.some((entry) => entry.holder === 'query' || entry.session.awaitsReply());
  const advice =
    stats.waiting >= stats.active
      ? ' No lease is running a statement, so the likely cause is that every borrower is waiting for a' +
        ' second connection: inside use() or transaction(), query through the lease, not the pool.' +
        ' Otherwise, look for a missing release().'
      : ' No lease is running a statement: look for a missing release().';
  return `${anyWorking ? '' : advice} Oldest leases:${oldest.join('')}`;
}

/** Gives the function that counts a waiter's timeout and builds its error. */
export function acquireTimeouts(env: Environment, symptoms: Symptoms): (waiter: Waiter) => PoolError {
  const { reason, explanation, cause } = diagnose(env, symptoms);
  const { total, active, idle, waiting } = symptoms.stats;
  return (waiter) => {
    const waitedMs = Math.round(env.clock.recent() - waiter.since.at);
    const message =
      `no connection after ${waitedMs} ms (total=${total}, active=${active}, ` +
      `idle=${idle}, waiting=${waiting}). ${explanation}`;
    const details = { reason, waitedMs, total, active, idle, waiting };
    const error = Object.assign(env.error('POOL_ACQUIRE_TIMEOUT', message, cause), details);
    env.counters.timeouts++;
    env.events.emit('timeout', { error });
    return error;
  };
}
