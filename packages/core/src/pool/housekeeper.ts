import type { Environment } from '../environment.js';
import type { Timer } from '../time/clock.js';
import type { Bag } from './bag.js';
import type { Checker } from './checker.js';
import type { Closer } from './closer.js';
import { SHORTEST_JITTER_FACTOR, type Entry } from './entry.js';
import type { LeakDetector } from './leak-detector.js';
import type { Lender } from './lender.js';

interface Parts {
  readonly bag: Bag;
  readonly checker: Checker;
  readonly closer: Closer;
  readonly leaks: LeakDetector;
  readonly lender: Lender<unknown>;
}

/** Retires, probes and reports on time, with one timer that sleeps until the next thing is due. */
export class Housekeeper {
  /** Idle connections that are not retired for being idle, though none is opened to make up the number. */
  keptIdle = 0;
  readonly #env: Environment;
  readonly #parts: Parts;
  #timer: Timer | undefined;

  constructor(env: Environment, parts: Parts) {
    this.#env = env;
    this.#parts = parts;
  }

  start(): void {
    if (this.#timer === undefined) this.sweep();
  }

  stop(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
  }

  sweep(): void {
    const { bag, checker, closer, leaks, lender } = this.#parts;
    const { clock, config } = this.#env;
    const kept = Math.max(config.minIdle, this.keptIdle);
    const now = clock.now();
    for (const entry of [...bag.idle]) {
      const unwanted = now >= entry.idleSince + config.idleTimeoutMs && bag.idle.length > kept;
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
    return Math.max(entry.idleSince, entry.aliveAt) + this.#env.config.keepaliveMs * entry.jitterFactor;
  }

  /** Whatever starts after this sweep takes at least the shortest period, so borrows need not rearm the timer. */
  #nextDue(now: number): number {
    const { bag, leaks } = this.#parts;
    const { config } = this.#env;
    const jittered = Math.min(config.keepaliveMs, config.maxLifetimeMs) * SHORTEST_JITTER_FACTOR;
    let next = now + Math.min(jittered, config.idleTimeoutMs, leaks.suspectAfterMs);
    for (const entry of bag.entries) {
      const dueTimes = [
        entry.bornAt + config.maxLifetimeMs * entry.jitterFactor,
        ...(entry.state === 'lent'
          ? [entry.lentAt + leaks.suspectAfterMs, entry.lentAt + config.leakThresholdMs]
          : [entry.idleSince + config.idleTimeoutMs, this.#keepaliveAt(entry)]),
      ];
      for (const dueAt of dueTimes) if (dueAt > now && dueAt < next) next = dueAt;
    }
    return next;
  }
}
