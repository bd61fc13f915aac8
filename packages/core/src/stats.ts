import type { Engine } from './engine.js';
import type { Entry } from './lending/entry.js';
import { withoutValues } from './queries/tokenize.js';

/** Running totals since the pool was made. */
export class Counters {
  /** Callers served, batched reads included. */
  acquired = 0;
  /** Callers that had to queue, counted when their wait ends, and the time that they waited. */
  waits = 0;
  waitMs = 0;
  timeouts = 0;
  created = 0;
  connectFailures = 0;
  evicted = 0;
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
  connecting: number;
  closing: number;
  max: number;
  minIdle: number;
  suspended: boolean;
  /** True once `close()` has finished. */
  closed: boolean;
  /** Present when asked for; oldest first. */
  leases?: LeaseInfo[];
}

export interface LeaseInfo {
  connectionId: number;
  ageMs: number;
  /** With its literals replaced by `?`. */
  lastStatement: string | undefined;
  /** The stack of the borrow, if call sites were being recorded. */
  callSite: string | undefined;
  longLived: boolean;
}

export function readStats(engine: Engine): PoolStats {
  const { bag, settings } = engine;
  return Object.assign(
    {
      total: bag.entries.size,
      active: bag.lent,
      idle: bag.idle.length,
      waiting: engine.lender.waiting,
      connecting: engine.connector.opening,
      closing: engine.closer.closing,
      max: settings.max,
      minIdle: settings.minIdle,
      suspended: engine.gate.suspended,
      closed: engine.closing && !engine.shutdown.underWay,
    },
    engine.counters,
  );
}

export function describeLease(engine: Engine, entry: Entry): LeaseInfo {
  const text = entry.session?.lastStatement?.text;
  return {
    connectionId: entry.id,
    ageMs: Math.round(engine.clock.now() - entry.lentAt),
    lastStatement: text === undefined ? undefined : withoutValues(text, engine.driver.dialect?.syntax),
    callSite: entry.callSite?.stack?.replace(/^.*\n/, ''),
    longLived: entry.holder === 'long-lived',
  };
}

export function formatLease({ connectionId, ageMs, lastStatement, callSite }: LeaseInfo): string {
  const statement = lastStatement === undefined ? '' : `, last statement: ${lastStatement}`;
  return `connection ${connectionId} held for ${ageMs} ms${statement}${callSite ? `\n${callSite}` : ''}`;
}
