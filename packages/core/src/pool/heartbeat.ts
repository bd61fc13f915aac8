import type { Clock } from '../time/clock.js';

const PERIOD_MS = 25;

/**
 * One timer that runs while the pool has work. It keeps the process alive, and lets each part look
 * for what has got stuck, so that nothing needs a timer per borrow.
 */
export class Heartbeat {
  beating = false;
  /** Time with work and a running event loop. Unlike the clock, it does not count a stall against anybody. */
  awakeMs = 0;
  readonly #clock: Clock;
  readonly #hasWork: () => boolean;
  readonly #reviews: (() => void)[] = [];

  constructor(clock: Clock, hasWork: () => boolean) {
    this.#clock = clock;
    this.#hasWork = hasWork;
  }

  onBeat(review: () => void): void {
    this.#reviews.push(review);
  }

  start(): void {
    if (this.beating) return;
    this.beating = true;
    this.#schedule();
  }

  #schedule(): void {
    const clock = this.#clock;
    const before = clock.now();
    clock.after(PERIOD_MS, () => this.#beat(Math.min(clock.now() - before, 4 * PERIOD_MS)), true);
  }

  #beat(elapsedMs: number): void {
    this.awakeMs += elapsedMs;
    for (const review of this.#reviews) review();
    this.beating = this.#hasWork();
    if (this.beating) this.#schedule();
  }
}
