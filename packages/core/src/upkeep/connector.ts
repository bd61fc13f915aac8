import type { Engine } from '../engine.js';
import { describeError } from '../errors.js';
import type { EvictReason } from '../events.js';
import type { Entry } from '../lending/entry.js';
import type { Timer } from '../time/clock.js';
import { backoffMs } from './backoff.js';
import { ConnectAttempt, type AttemptOutcome } from './connect-attempt.js';

const FIRST_RETRY_MS = 50;
/** Longest pause between attempts: while callers wait, after a refusal that they should hear of, and for a refill. */
const RETRY_CAP_MS = { waiting: 750, refused: 100, refill: 10_000 };
/** Callers that still wait after this long are no passing spike. */
const WIDEN_AFTER_MS = 250;
const STUCK_AFTER_MS = 1000;

/**
 * Opens connections as demand lasts. It starts with one at a time, because a short burst is over
 * before a connect is, and doubles that for as long as callers still wait.
 */
export class Connector {
  /** False until the pool is first used: `createPool` connects lazily. */
  refills = false;
  lastFailure: unknown = undefined;
  /** How long the last connect took, and the quickest. */
  connectMs = 0;
  quickestConnectMs = Infinity;
  readonly #engine: Engine;
  readonly #attempts = new Set<ConnectAttempt>();
  #readiness: { resolve: () => void; reject: (error: unknown) => void }[] = [];
  #width = 1;
  #widenedAt = 0;
  #failures = 0;
  #retryAt = { waiting: 0, refill: 0 };
  #retry: { at: number; timer: Timer } | undefined;
  #lastId = 0;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  get opening(): number {
    return this.#attempts.size;
  }

  /** Whether a `ready()` call is pending. */
  get awaited(): boolean {
    return this.#readiness.length > 0;
  }

  get freeSlots(): number {
    const { bag, closer, settings } = this.#engine;
    return settings.max - bag.entries.size - this.#attempts.size - closer.closing;
  }

  /** Waiters that no probe or reset is about to serve. */
  get unserved(): number {
    return Math.max(0, this.#engine.lender.queue.size - this.#engine.checker.promising);
  }

  ready(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#readiness.push({ resolve, reject });
      this.#engine.pulse.start();
      this.review();
    });
  }

  failReadiness(error: unknown): void {
    for (const { reject } of this.#readiness.splice(0)) reject(error);
  }

  grow(): void {
    if (this.freeSlots <= 0) return;
    const wanted = this.#wanted();
    if (wanted === 0) this.#width = 1;
    const toStart = Math.min(Math.min(wanted, this.#width) - this.#live().length, this.freeSlots);
    if (toStart <= 0 || this.#backingOff()) return;
    for (let started = 0; started < toStart; started++) this.#start();
  }

  review(): void {
    const { awakeMs } = this.#engine.pulse;
    if (this.#missingForReady() <= 0) for (const { resolve } of this.#readiness.splice(0)) resolve();
    if (this.unserved === 0 || this.#failures > 0 || this.#attempts.size === 0) {
      this.#widenedAt = awakeMs;
    } else if (awakeMs - this.#widenedAt >= WIDEN_AFTER_MS) {
      this.#widenedAt = awakeMs;
      this.#width = Math.min(2 * this.#width, this.#engine.settings.max);
    }
    this.grow();
    if (this.unserved > 0) this.#passStuckAttempts(awakeMs);
  }

  rearm(): void {
    for (const attempt of this.#attempts) attempt.rearm();
  }

  abandonAll(reason: EvictReason): void {
    for (const attempt of [...this.#attempts]) attempt.abandon(reason);
  }

  /** After a change of server, past failures say nothing. */
  forgetFailures(): void {
    this.#failures = 0;
    this.#retryAt = { waiting: 0, refill: 0 };
  }

  #live(): ConnectAttempt[] {
    return [...this.#attempts].filter((attempt) => attempt.abandonedFor === undefined);
  }

  #missingForReady(): number {
    const { bag, settings } = this.#engine;
    return this.awaited ? Math.max(1, settings.minIdle) - bag.entries.size : 0;
  }

  #wanted(): number {
    const { bag, checker, closing, gate, settings } = this.#engine;
    const refilling = this.refills && !closing && !gate.suspended;
    const refill = refilling ? Math.max(0, settings.minIdle - bag.idle.length - checker.size) : 0;
    return Math.max(this.unserved + refill, this.#missingForReady());
  }

  #backingOff(): boolean {
    const { clock } = this.#engine;
    const at = this.unserved > 0 || this.awaited ? this.#retryAt.waiting : this.#retryAt.refill;
    const delayMs = at - clock.now();
    if (delayMs > 0 && this.#retry?.at !== at) {
      this.#retry?.timer.cancel();
      const timer = clock.after(delayMs, () => {
        this.#retry = undefined;
        this.grow();
      });
      this.#retry = { at, timer };
    }
    return delayMs > 0;
  }

  /**
   * Connects into a black hole hang long after the network is back. So a fresh one starts in place
   * of the newest, while the oldest keeps its full time in case the server is merely slow.
   */
  #passStuckAttempts(awakeMs: number): void {
    const live = this.#live();
    const newest = live.at(-1);
    if (!newest || awakeMs - newest.startedAwakeMs < Math.max(STUCK_AFTER_MS, 3 * this.connectMs)) return;
    if (live.length > 1 && live.length === this.#attempts.size) newest.abandon('connect-abandoned');
    if (this.freeSlots > 0) this.#start();
  }

  #start(): void {
    const attempt = new ConnectAttempt(this.#engine, ++this.#lastId, (outcome) =>
      this.#finished(attempt, outcome),
    );
    this.#attempts.add(attempt);
  }

  #finished(attempt: ConnectAttempt, outcome: AttemptOutcome): void {
    const now = this.#engine.clock.now();
    this.#attempts.delete(attempt);
    if (outcome !== 'abandoned') {
      if ('entry' in outcome) this.#connected(outcome.entry, now, now - attempt.startedAt);
      else this.#failed(outcome.error, outcome.final, now, now - attempt.startedAt);
    }
    this.review();
    this.#engine.shutdown.review();
  }

  #connected(entry: Entry, now: number, durationMs: number): void {
    const { bag, checker, counters, events, housekeeper, lender, settings } = this.#engine;
    this.forgetFailures();
    this.lastFailure = checker.lastFailure = undefined;
    this.connectMs = durationMs;
    this.quickestConnectMs = Math.min(this.quickestConnectMs, durationMs);
    this.#width = Math.min(this.#width + 1, settings.max);
    counters.created++;
    events.emit('connect', { connectionId: entry.id, durationMs });
    entry.bornAt = entry.idleSince = now;
    bag.entries.add(entry);
    lender.offer(entry, now, true);
    housekeeper.start();
  }

  #failed(error: unknown, final: boolean, now: number, durationMs: number): void {
    const engine = this.#engine;
    const { bag, lender } = engine;
    const refused = final || engine.policy.failFast;
    const delayMs = (capMs: number) =>
      backoffMs(this.#failures, FIRST_RETRY_MS, capMs, engine.clock.random());
    this.lastFailure = error;
    this.#failures++;
    this.#width = 1;
    this.#retryAt = {
      waiting: now + delayMs(final ? RETRY_CAP_MS.refused : RETRY_CAP_MS.waiting),
      refill: now + delayMs(RETRY_CAP_MS.refill),
    };
    engine.counters.connectFailures++;
    engine.events.emit('connectFailed', { error, durationMs });

    const failure = () =>
      engine.error('POOL_CONNECT_FAILED', `could not connect: ${describeError(error)}`, error);
    if (this.awaited) this.failReadiness(failure());
    // Connections that still work go on serving the queue, for as long as they keep it moving.
    const stuck =
      final &&
      [...bag.entries].every((entry) => entry.state === 'lent' && now - entry.lentAt > STUCK_AFTER_MS);
    if (stuck || (refused && bag.entries.size === 0)) lender.queue.rejectAll(failure);
  }
}
