import type { Clock } from '../time/clock.js';
import type { Stalls } from '../time/deadline.js';

const PERIOD_MS = 25;
/** Any more time between two beats is a stall. */
const LONGEST_BEAT_MS = 4 * PERIOD_MS;

/**
 * One timer that runs while the pool has work. It keeps the process alive, and lets each part look
 * for what has got stuck, so that nothing needs a timer per borrow.
 */
export class Heartbeat implements Stalls {
  beating = false;
  /** Time with work and a running event loop. Unlike the clock, it does not count a stall against anybody. */
  awakeMs = 0;
  lastStall = { ms: 0, endedAt: -Infinity };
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
    clock.after(PERIOD_MS, () => this.#beat(clock.now() - before), true);
  }

  #beat(elapsedMs: number): void {
    this.awakeMs += Math.min(elapsedMs, LONGEST_BEAT_MS);
    if (elapsedMs > LONGEST_BEAT_MS) this.lastStall = { ms: elapsedMs, endedAt: this.#clock.now() };
    for (const review of this.#reviews) review();
    this.beating = this.#hasWork();
    if (this.beating) this.#schedule();
  }
}
