import type { Engine } from '../engine.js';
import type { CallSite, Entry } from '../lending/entry.js';
import { describeLease, formatLease } from '../stats.js';

/** In parts of `leakThresholdMs`: when a lease looks suspect, and how long call sites are then recorded. */
const SUSPECT_AT = 1 / 6;
const RECORD_FOR = 10;

/** Reports overdue leases and their return. It never takes one from its holder. */
export class LeakDetector {
  /** A stack costs ten times a whole borrow, so it is taken only on request or on suspicion. */
  recording = false;
  readonly #engine: Engine;
  #requested = false;
  #suspectedAt = -Infinity;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  get suspectAfterMs(): number {
    return this.#engine.settings.leakThresholdMs * (this.#requested ? 1 : SUSPECT_AT);
  }

  /** The user has set `leakThresholdMs`. */
  thresholdSet(): void {
    this.recording = this.#requested = this.#engine.settings.leakThresholdMs !== Infinity;
  }

  /** The stack above `boundary`. */
  callSite(boundary: (...args: never[]) => unknown): CallSite {
    const site = {};
    Error.captureStackTrace(site, boundary);
    return site;
  }

  sweep(now: number): void {
    const { bag, settings } = this.#engine;
    for (const entry of bag.entries) {
      if (entry.state !== 'lent' || (entry.holder !== 'lease' && entry.holder !== 'leaked')) continue;
      if (now >= entry.lentAt + this.suspectAfterMs) this.#suspectedAt = now;
      if (entry.holder === 'lease' && now >= entry.lentAt + settings.leakThresholdMs) this.#report(entry);
    }
    this.recording =
      this.#requested ||
      (settings.leakThresholdMs !== Infinity &&
        now - this.#suspectedAt < RECORD_FOR * settings.leakThresholdMs);
  }

  returned(entry: Entry): void {
    const { events } = this.#engine;
    const lease = describeLease(this.#engine, entry);
    if (events.emit('leakReturned', lease) || events.isHeard('leak')) return;
    events.warn('POOL_LEAK_RETURNED', `connection ${lease.connectionId} came back after ${lease.ageMs} ms.`);
  }

  #report(entry: Entry): void {
    const { counters, events } = this.#engine;
    const lease = describeLease(this.#engine, entry);
    entry.holder = 'leaked';
    counters.leaks++;
    if (events.emit('leak', lease)) return;
    const hint = lease.callSite === undefined ? '\nCall sites are recorded from now on.' : '';
    events.warn('POOL_LEAK', `possible leak: ${formatLease(lease)}${hint}`);
  }
}
