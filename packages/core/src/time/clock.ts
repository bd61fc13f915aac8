import { performance } from 'node:perf_hooks';
import timers from 'node:timers';
import { detached } from './context.js';

export interface Timer {
  cancel(): void;
}

/** Monotonic time in milliseconds, timers and jitter: all that tests replace. */
export interface Clock {
  now(): number;
  /** Like `now`, but it may repeat a reading from the last millisecond of event loop time. */
  recent(): number;
  /** The total time that the event loop has spent waiting, with nothing to run. */
  idleMs(): number;
  /** When the machine was last seen to wake from sleep, which monotonic time does not count. */
  readonly wokeAt: number;
  after(delayMs: number, callback: () => void, keepsProcessAlive?: boolean): Timer;
  random(): number;
}

// Taken once, so that fake timers in a user's tests neither stop nor hurry the pool.
const { setTimeout, clearTimeout } = timers;
const monotonicNow = performance.now.bind(performance);
const { nodeTiming } = performance;
const wallNow = Date.now;

const LONGEST_DELAY_MS = 2 ** 31 - 1;
const SLEEP_MS = 1000;

/** Reading the time is a third of an acquire + release cycle, so the release reuses the acquire's reading. */
class SystemClock implements Clock {
  wokeAt = -Infinity;
  private reading = monotonicNow();
  private fresh = false;
  private wallOffset = wallNow() - this.reading;
  private expiry: NodeJS.Timeout | undefined;

  now(): number {
    const now = (this.reading = monotonicNow());
    if (!this.fresh) this.renew(now);
    return now;
  }

  recent(): number {
    return this.fresh ? this.reading : this.now();
  }

  after(delayMs: number, callback: () => void, keepsProcessAlive = false): Timer {
    const timeout = detached(() => setTimeout(callback, Math.min(Math.ceil(delayMs), LONGEST_DELAY_MS)));
    if (!keepsProcessAlive) timeout.unref();
    return { cancel: () => clearTimeout(timeout) };
  }

  idleMs(): number {
    return nodeTiming.idleTime;
  }

  random(): number {
    return Math.random();
  }

  private renew(now: number): void {
    this.fresh = true;
    detached(() => {
      this.expiry = this.expiry?.refresh() ?? setTimeout(() => (this.fresh = false), 1).unref();
    });
    // A wall clock that was set forward looks the same, and costs only a probe per connection.
    const wallOffset = wallNow() - now;
    if (wallOffset - this.wallOffset > SLEEP_MS) this.wokeAt = now;
    this.wallOffset = wallOffset;
  }
}

export const systemClock: Clock = new SystemClock();
