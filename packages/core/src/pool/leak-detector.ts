import type { Environment } from '../environment.js';
import { formatLease } from '../stats.js';
import type { Bag } from './bag.js';
import { describeLease } from './describe-lease.js';
import type { CallSite, Entry } from './entry.js';

/** In parts of `leakThresholdMs`: when a lease looks suspect, and how long call sites are then recorded. */
const SUSPECT_AT = 1 / 6;
const RECORD_FOR = 10;

/** Reports overdue leases and their return. It never takes one from its holder. */
export class LeakDetector {
  /** A stack costs ten times a whole borrow, so it is taken only on request or on suspicion. */
  recording = false;
  readonly #env: Environment;
  readonly #bag: Bag;
  #requested = false;
  #suspectedAt = -Infinity;

  constructor(env: Environment, bag: Bag) {
    this.#env = env;
    this.#bag = bag;
  }

  get suspectAfterMs(): number {
    return this.#env.config.leakThresholdMs * (this.#requested ? 1 : SUSPECT_AT);
  }

  /** The user has set `leakThresholdMs`. */
  thresholdSet(): void {
    this.recording = this.#requested = this.#env.config.leakThresholdMs !== Infinity;
  }

  /** The stack above `boundary`. */
  callSite(boundary: (...args: never[]) => unknown): CallSite {
    const site = {};
    Error.captureStackTrace(site, boundary);
    return site;
  }

  sweep(now: number): void {
    const { config } = this.#env;
    for (const entry of this.#bag.entries) {
      if (entry.state !== 'lent' || (entry.holder !== 'lease' && entry.holder !== 'leaked')) continue;
      if (now >= entry.lentAt + this.suspectAfterMs) this.#suspectedAt = now;
      if (entry.holder === 'lease' && now >= entry.lentAt + config.leakThresholdMs) this.#report(entry);
    }
    this.recording =
      this.#requested ||
      (config.leakThresholdMs !== Infinity && now - this.#suspectedAt < RECORD_FOR * config.leakThresholdMs);
  }

  returned(entry: Entry): void {
    const { events } = this.#env;
    const lease = describeLease(this.#env, entry);
    if (events.emit('leakReturned', lease) || events.isHeard('leak')) return;
    events.warn('POOL_LEAK_RETURNED', `connection ${lease.connectionId} came back after ${lease.ageMs} ms.`);
  }

  #report(entry: Entry): void {
    const { counters, events } = this.#env;
    const lease = describeLease(this.#env, entry);
    entry.heldAs('leaked');
    counters.leaks++;
    if (events.emit('leak', lease)) return;
    const hint = lease.callSite === undefined ? '\nCall sites are recorded from now on.' : '';
    events.warn('POOL_LEAK', `possible leak: ${formatLease(lease)}${hint}`);
  }
}
