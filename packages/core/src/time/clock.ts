import { performance } from 'node:perf_hooks';
import timers from 'node:timers';
import { detached } from './context.js';

export interface Timer {
  cancel(): void;
}

export interface Moment {
  readonly at: number;
}

/** Monotonic time in milliseconds, timers and jitter: all that tests replace. */
export interface Clock {
  now(): number;
  /** Like `now`, but it may repeat a reading from the last millisecond of event loop time. */
  recent(): number;
  /** The present, shared by a burst of callers. Its time is final at the next reading, within this tick. */
  moment(): Moment;
  /** The total time that the event loop has spent waiting, with nothing to run. */
  idleMs(): number;
  /** When the machine was last seen to wake from sleep, which monotonic time does not count. */
  readonly wokeAt: number;
  after(delayMs: number, callback: () => void, keepsProcessAlive?: boolean): Timer;
  random(): number;
}

// Taken once, so that fake timers in a user's tests neither stop nor hurry the pool.
const { setTimeout, clearTimeout } = timers;
const { nodeTiming } = performance;
const wallNow = Date.now;
const nextTick = process.nextTick.bind(process);

const LONGEST_DELAY_MS = 2 ** 31 - 1;
const SLEEP_MS = 1000;
const CALLERS_PER_MOMENT = 64;

/** Bun and Deno have no working `nodeTiming`. */
const isNode = !('Bun' in globalThis || 'Deno' in globalThis);

/** On Node, the same reading as `performance.now()` without its check of the receiver. */
const monotonicNow: () => number = isNode ? () => nodeTiming.duration : performance.now.bind(performance);

/**
 * Reading the time is a third of an acquire + release cycle. So a release reuses the last reading, and callers
 * who queue share the next one: it is never early, so none of them times out too soon.
 */
class SystemClock implements Clock {
  wokeAt = -Infinity;
  private reading = monotonicNow();
  private fresh = false;
  private wallOffset = wallNow() - this.reading;
  private expiry: NodeJS.Timeout | undefined = undefined;
  private open: { at: number } | undefined = undefined;
  private sharers = 0;
  private readsAtTickEnd = false;

  now(): number {
    const now = (this.reading = monotonicNow());
    if (this.open !== undefined) {
      this.open.at = now;
      this.open = undefined;
    }
    if (!this.fresh) this.renew(now);
    return now;
  }

  recent(): number {
    return this.fresh ? this.reading : this.now();
  }

  moment(): Moment {
    return this.open !== undefined && ++this.sharers < CALLERS_PER_MOMENT ? this.open : this.openMoment();
  }

  after(delayMs: number, callback: () => void, keepsProcessAlive = false): Timer {
    const timeout = detached(() => setTimeout(callback, Math.min(Math.ceil(delayMs), LONGEST_DELAY_MS)));
    if (!keepsProcessAlive) timeout.unref();
    return { cancel: () => clearTimeout(timeout) };
  }

  idleMs(): number {
    return isNode ? nodeTiming.idleTime : monotonicNow();
  }

  random(): number {
    return Math.random();
  }

  private openMoment(): Moment {
    const at = this.open === undefined ? this.recent() : this.now();
    if (!this.readsAtTickEnd) nextTick(this.endTick);
    this.readsAtTickEnd = true;
    this.sharers = 0;
    return (this.open = { at });
  }

  private readonly endTick = (): void => {
    this.readsAtTickEnd = false;
    if (this.open !== undefined) this.now();
  };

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
