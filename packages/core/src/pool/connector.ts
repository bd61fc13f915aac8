import type { Environment } from '../environment.js';
import { describeError } from '../errors.js';
import type { EvictReason } from '../events.js';
import { backoffMs } from '../time/backoff.js';
import type { Timer } from '../time/clock.js';
import type { Bag } from './bag.js';
import type { BudgetShare } from './budget.js';
import { ConnectAttempt, type AttemptOutcome, type Opener } from './connect-attempt.js';
import type { Entry } from './entry.js';
import type { Heartbeat } from './heartbeat.js';

const FIRST_RETRY_MS = 50;
/** Longest pause between attempts: while callers wait, after a refusal that they should hear of, and for a refill. */
const RETRY_CAP_MS = { waiting: 750, refused: 100, refill: 10_000 };
/** Callers that still wait after this long are no passing spike. */
const WIDEN_AFTER_MS = 250;
const STUCK_AFTER_MS = 1000;

/** What the rest of the pool wants of the connector, and hears from it. */
export interface Demand {
  /** Waiters that no probe or reset is about to serve. */
  unserved(): number;
  /** Connections that are missing from `minIdle`. */
  missingIdle(): number;
  /** Slots that closing connections still take up. */
  closing(): number;
  connected(entry: Entry, now: number): void;
  /** `stuck` says that waiting callers have no hope: the failure is final, and no lease is coming back. */
  failed(error: () => Error, stuck: boolean): void;
  /** An attempt is over, however it ended. */
  finished(): void;
}

/**
 * Opens connections as demand lasts. It starts with one, because a short spike is over before a connect is.
 * Then it opens one for each caller that the queue, at its present pace, would not serve as soon.
 */
export class Connector {
  lastFailure: unknown = undefined;
  /** How long the last connect took, and the quickest. */
  connectMs = 0;
  quickestConnectMs = Infinity;
  readonly #env: Environment;
  readonly #bag: Bag;
  readonly #heartbeat: Heartbeat;
  readonly #share: BudgetShare | undefined;
  readonly #opener: Opener;
  readonly #demand: Demand;
  readonly #attempts = new Set<ConnectAttempt>();
  readonly #readiness: { resolve: () => void; reject: (error: unknown) => void }[] = [];
  /** How many attempts may run side by side. */
  #width = 1;
  #widenedAt = 0;
  /** When callers were first seen waiting, and how many had been served by then. */
  #backlog: { awakeMs: number; acquired: number } | undefined;
  #failures = 0;
  #retryAt = { waiting: 0, refill: 0 };
  #retry: { at: number; timer: Timer } | undefined;
  #lastId = 0;

  constructor(
    env: Environment,
    parts: { bag: Bag; heartbeat: Heartbeat; share: BudgetShare | undefined; opener: Opener },
    demand: Demand,
  ) {
    this.#env = env;
    this.#bag = parts.bag;
    this.#heartbeat = parts.heartbeat;
    this.#share = parts.share;
    this.#opener = parts.opener;
    this.#demand = demand;
  }

  get opening(): number {
    return this.#attempts.size;
  }

  /** Whether a `ready()` call is pending. */
  get awaited(): boolean {
    return this.#readiness.length > 0;
  }

  get freeSlots(): number {
    return this.#env.config.max - this.#bag.entries.size - this.#attempts.size - this.#demand.closing();
  }

  /** Whether callers want a connection that is not being opened yet, and may be. */
  get isShort(): boolean {
    const wanted = Math.max(this.#demand.unserved(), this.#missingForReady());
    return this.freeSlots > 0 && Math.min(wanted, this.#width) > this.#attempts.size;
  }

  ready(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#readiness.push({ resolve, reject });
      this.#heartbeat.start();
      this.#serveReadiness();
      this.grow();
    });
  }

  failReadiness(error: unknown): void {
    for (const { reject } of this.#readiness.splice(0)) reject(error);
  }

  grow(): void {
    if (this.freeSlots <= 0) return;
    const unserved = this.#demand.unserved();
    const wanted = Math.max(unserved + this.#demand.missingIdle(), this.#missingForReady());
    if (wanted === 0) this.#width = 1;
    if (unserved > 0)
      this.#backlog ??= { awakeMs: this.#heartbeat.awakeMs, acquired: this.#env.counters.acquired };
    let toStart = Math.min(Math.min(wanted, this.#width) - this.#live().length, this.freeSlots);
    if (toStart <= 0 || this.#backingOff()) return;
    while (toStart > 0 && this.#start()) toStart--;
  }

  review(): void {
    const { awakeMs } = this.#heartbeat;
    const unserved = this.#demand.unserved();
    this.#serveReadiness();
    if (unserved === 0 || this.#failures > 0 || this.freeSlots <= 0) {
      this.#widenedAt = awakeMs;
      this.#backlog = undefined;
    } else {
      this.#widen(awakeMs, unserved);
    }
    this.grow();
    if (unserved > 0) this.#passStuckAttempts(awakeMs);
  }

  rearm(): void {
    for (const attempt of this.#attempts) attempt.rearm();
  }

  abandonAll(reason: EvictReason): void {
    for (const attempt of [...this.#attempts]) attempt.abandon(reason);
  }

  /** Spares those whose set-up has begun: cutting off a hook's statement could end the process. */
  abandonLogins(reason: EvictReason): void {
    for (const attempt of [...this.#attempts]) if (!attempt.isSettingUp) attempt.abandon(reason);
  }

  /** After a change of server, past failures say nothing. */
  forgetFailures(): void {
    this.#failures = 0;
    this.#retryAt = { waiting: 0, refill: 0 };
  }

  #widen(awakeMs: number, unserved: number): void {
    const { config, counters } = this.#env;
    const backlog = this.#backlog;
    // A queue that formed just before this beat has shown no pace yet.
    const watchedMs = awakeMs - (backlog?.awakeMs ?? awakeMs);
    if (backlog !== undefined && watchedMs >= WIDEN_AFTER_MS / 5) {
      const servedPerMs = (counters.acquired - backlog.acquired) / watchedMs;
      const left = Math.ceil(unserved - servedPerMs * Math.max(this.connectMs, watchedMs));
      this.#width = Math.max(this.#width, left);
      this.#backlog = undefined;
    }
    if (awakeMs - this.#widenedAt >= WIDEN_AFTER_MS) {
      this.#widenedAt = awakeMs;
      this.#width *= 2;
    }
    this.#width = Math.min(this.#width, config.max);
  }

  #live(): ConnectAttempt[] {
    return [...this.#attempts].filter((attempt) => attempt.abandonedFor === undefined);
  }

  #missingForReady(): number {
    return this.awaited ? Math.max(1, this.#env.config.minIdle) - this.#bag.entries.size : 0;
  }

  #serveReadiness(): void {
    if (this.#missingForReady() <= 0) for (const { resolve } of this.#readiness.splice(0)) resolve();
  }

  #backingOff(): boolean {
    const { clock } = this.#env;
    const at = this.#demand.unserved() > 0 || this.awaited ? this.#retryAt.waiting : this.#retryAt.refill;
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
    if (live.length > 1 && live.length === this.#attempts.size && !newest.isSettingUp)
      newest.abandon('connect-abandoned');
    if (this.freeSlots > 0) this.#start();
  }

  /** Returns false if the budget has no slot. */
  #start(): boolean {
    if (this.#share?.take() === false) return false;
    const start = { id: ++this.#lastId, heartbeat: this.#heartbeat };
    const attempt = new ConnectAttempt(this.#env, this.#opener, start, (outcome) =>
      this.#finished(attempt, outcome),
    );
    this.#attempts.add(attempt);
    return true;
  }

  #finished(attempt: ConnectAttempt, outcome: AttemptOutcome): void {
    const now = this.#env.clock.now();
    this.#attempts.delete(attempt);
    if (outcome !== 'abandoned' && 'entry' in outcome) {
      this.#connected(outcome.entry, now, now - attempt.startedAt);
    } else {
      if (outcome !== 'abandoned') this.#failed(outcome.error, outcome.final, now, now - attempt.startedAt);
      this.#share?.returning();
      this.#share?.returned();
    }
    this.#serveReadiness();
    this.grow();
    this.#demand.finished();
  }

  #connected(entry: Entry, now: number, durationMs: number): void {
    const { config, counters, events } = this.#env;
    this.forgetFailures();
    this.lastFailure = undefined;
    this.connectMs = durationMs;
    this.quickestConnectMs = Math.min(this.quickestConnectMs, durationMs);
    this.#width = Math.min(this.#width + 1, config.max);
    counters.created++;
    events.emit('connect', { connectionId: entry.id, durationMs });
    entry.opened(now);
    this.#bag.entries.add(entry);
    this.#serveReadiness();
    this.#demand.connected(entry, now);
  }

  #failed(error: unknown, final: boolean, now: number, durationMs: number): void {
    const env = this.#env;
    const delayMs = (capMs: number) => backoffMs(this.#failures, FIRST_RETRY_MS, capMs, env.clock.random());
    this.lastFailure = error;
    this.#failures++;
    this.#width = 1;
    this.#retryAt = {
      waiting: now + delayMs(final ? RETRY_CAP_MS.refused : RETRY_CAP_MS.waiting),
      refill: now + delayMs(RETRY_CAP_MS.refill),
    };
    env.counters.connectFailures++;
    env.events.emit('connectFailed', { error, durationMs });

    const failure = () =>
      env.error('POOL_CONNECT_FAILED', `could not connect: ${describeError(error)}`, error);
    if (this.awaited) this.failReadiness(failure());
    // Connections that still work go on serving the queue, for as long as they keep it moving.
    const isHeld = (entry: Entry) => entry.state === 'lent' && now - entry.lentAt > STUCK_AFTER_MS;
    this.#demand.failed(failure, final && [...this.#bag.entries].every(isHeld));
  }
}
