import type { Engine } from '../engine.js';
import { acquireTimeouts } from '../lending/diagnosis.js';

const PERIOD_MS = 25;

/**
 * One timer that runs while the pool has work. It keeps the process alive, and lets each part look
 * for what has got stuck, so that nothing needs a timer per borrow.
 */
export class Pulse {
  beating = false;
  /** Time with work and a running event loop. Unlike the clock, it does not count a stall against anybody. */
  awakeMs = 0;
  #acquiredBefore = 0;
  #movedAt = 0;
  readonly #engine: Engine;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  start(): void {
    if (this.beating) return;
    this.beating = true;
    this.#engine.connector.refills ||= this.#engine.policy.fillsMinIdle;
    this.#schedule();
  }

  #schedule(): void {
    const { clock } = this.#engine;
    const before = clock.now();
    clock.after(PERIOD_MS, () => this.#beat(Math.min(clock.now() - before, 4 * PERIOD_MS)), true);
  }

  #beat(elapsedMs: number): void {
    const { bag, batcher, checker, closer, connector, lender, policy, recycler, shutdown } = this.#engine;
    this.awakeMs += elapsedMs;
    checker.review();
    closer.review();
    connector.review();
    batcher.review();
    shutdown.review();
    if (policy.standstillMs !== Infinity) this.#failStandstill(policy.standstillMs);

    this.beating =
      bag.lent + lender.waiting + recycler.draining > 0 || connector.awaited || shutdown.underWay;
    if (this.beating) this.#schedule();
  }

  #failStandstill(limitMs: number): void {
    const engine = this.#engine;
    const { queue } = engine.lender;
    const moved =
      queue.size === 0 ||
      engine.counters.acquired !== this.#acquiredBefore ||
      [...engine.bag.entries].some((entry) => entry.session?.unusedMs(this.awakeMs) === 0);
    this.#acquiredBefore = engine.counters.acquired;
    if (!moved && this.awakeMs - this.#movedAt < limitMs) return;
    if (!moved) queue.rejectAll(acquireTimeouts(engine));
    this.#movedAt = this.awakeMs;
  }
}
