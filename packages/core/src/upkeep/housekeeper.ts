import type { Engine } from '../engine.js';
import { SHORTEST_JITTER_FACTOR, type Entry } from '../lending/entry.js';
import type { Timer } from '../time/clock.js';

/** Retires, probes and reports on time, with one timer that sleeps until the next thing is due. */
export class Housekeeper {
  readonly #engine: Engine;
  #timer: Timer | undefined;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  start(): void {
    if (this.#timer === undefined) this.sweep();
  }

  stop(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
  }

  sweep(): void {
    const { bag, checker, clock, closer, leaks, lender, settings } = this.#engine;
    const now = clock.now();
    for (const entry of [...bag.idle]) {
      const unwanted = now >= entry.idleSince + settings.idleTimeoutMs && bag.idle.length > settings.minIdle;
      const reason = lender.evictReason(entry, now) ?? (unwanted ? 'idle' : undefined);
      if (reason !== undefined) closer.close(entry, reason);
      else if (now >= this.#keepaliveAt(entry)) checker.probe(entry);
    }
    leaks.sweep(now);
    lender.supply();

    this.stop();
    if (bag.entries.size > 0) this.#timer = clock.after(this.#nextDue(now) - now, () => this.sweep());
  }

  #keepaliveAt(entry: Entry): number {
    return Math.max(entry.idleSince, entry.aliveAt) + this.#engine.settings.keepaliveMs * entry.jitterFactor;
  }

  /** Whatever starts after this sweep takes at least the shortest period, so borrows need not rearm the timer. */
  #nextDue(now: number): number {
    const { bag, leaks, settings } = this.#engine;
    const jittered = Math.min(settings.keepaliveMs, settings.maxLifetimeMs) * SHORTEST_JITTER_FACTOR;
    let next = now + Math.min(jittered, settings.idleTimeoutMs, leaks.suspectAfterMs);
    for (const entry of bag.entries) {
      const dueTimes = [
        entry.bornAt + settings.maxLifetimeMs * entry.jitterFactor,
        ...(entry.state === 'lent'
          ? [entry.lentAt + leaks.suspectAfterMs, entry.lentAt + settings.leakThresholdMs]
          : [entry.idleSince + settings.idleTimeoutMs, this.#keepaliveAt(entry)]),
      ];
      for (const dueAt of dueTimes) if (dueAt > now && dueAt < next) next = dueAt;
    }
    return next;
  }
}
