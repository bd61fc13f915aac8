import type { Environment } from '../environment.js';
import type { Stalls } from '../time/deadline.js';
import type { Bag } from './bag.js';
import { Overload } from './overload.js';
import { WaitQueue } from './wait-queue.js';
import type { Waiter, WaiterOwner } from './waiter.js';

/** The part of the connections that callers of low priority may hold. */
const LOW_SHARE = 0.75;
/** After this wait, low priority gets one connection although others wait. */
const LOW_STARVES_MS = 500;
/** In a pool of one connection, this many other callers go first even then. */
const LOW_YIELDS_TO = 4;

/** The callers that wait for a connection, and whose turn it is. */
export class WaitingLine implements WaiterOwner {
  /** Where every caller without a priority waits. */
  readonly normal: WaitQueue;
  readonly low: WaitQueue;
  readonly overload = new Overload();
  private readonly urgent: WaitQueue;
  private servedSinceLow = 0;
  private readonly env: Environment;
  private readonly bag: Bag;
  private readonly timeoutErrors: () => (waiter: Waiter) => Error;

  /** `timeoutErrors` looks at the pool once, for all waiters that time out together. */
  constructor(env: Environment, bag: Bag, stalls: Stalls, timeoutErrors: () => (waiter: Waiter) => Error) {
    const queue = () =>
      new WaitQueue(env.clock, {
        timeoutMs: () => env.config.acquireTimeoutMs,
        exempts: ({ options, purpose }) =>
          options?.timeoutMs !== undefined && (purpose === undefined || purpose.kind === 'urgent'),
        errors: timeoutErrors,
        stalls,
      });
    this.normal = queue();
    this.low = queue();
    this.urgent = queue();
    this.env = env;
    this.bag = bag;
    this.timeoutErrors = timeoutErrors;
  }

  get size(): number {
    return this.normal.size + this.low.size + this.urgent.size;
  }

  /** How many waiters could be served now, given connections. */
  get demand(): number {
    return this.normal.size + this.urgent.size + Math.min(this.low.size, this.lowRoom());
  }

  /** The waiter whose turn it is. */
  get next(): Waiter | undefined {
    const plain = this.low.size + this.urgent.size === 0 && !this.overload.active;
    return plain ? this.normal.first : this.choose();
  }

  push(waiter: Waiter): void {
    const { options, purpose } = waiter;
    if (options === undefined) return this.normal.push(waiter);
    waiter.watchTimeout(this.env.clock);
    (purpose?.kind === 'urgent' ? this.urgent : options.priority === 'low' ? this.low : this.normal).push(
      waiter,
    );
  }

  /** Takes a waiter out of its queue, and records its wait. */
  endWait(waiter: Waiter, now: number, error?: unknown): void {
    const { counters } = this.env;
    const waitedMs = now - waiter.since.at;
    if (this.low.size > 0) this.servedSinceLow = waiter.queue === this.low ? 0 : this.servedSinceLow + 1;
    waiter.queue?.remove(waiter);
    counters.waits++;
    counters.waitMs += waitedMs;
    if (waiter.onWaitEnd !== undefined) reportWait(waiter, waitedMs, error);
  }

  /** A borrower ran out of time after it had got its connection. */
  cutOff(askedAt: number, lentAt: number): void {
    const now = this.env.clock.now();
    if (this.normal.size > 0) this.overload.cutOff(now, lentAt - askedAt, now - lentAt);
  }

  gaveUp(waiter: Waiter, reason: unknown): void {
    const now = this.env.clock.recent();
    if (waiter.queue === undefined) return this.cutOff(waiter.since.at, now);
    if (waiter.queue === this.normal) this.overload.gaveUp(now, now - waiter.since.at);
    this.endWait(waiter, now, reason);
  }

  timeoutError(waiter: Waiter): Error {
    return waiter.queue === undefined ? this.env.queryTimedOut() : this.timeoutErrors()(waiter);
  }

  rejectAll(errorFor: (waiter: Waiter) => unknown): void {
    for (const queue of [this.urgent, this.normal, this.low]) queue.rejectAll(errorFor);
  }

  timeOutAll(): void {
    this.rejectAll(this.timeoutErrors());
  }

  /** Applies a changed timeout to those who already wait. */
  rearm(): void {
    for (const queue of [this.urgent, this.normal, this.low]) queue.rearm();
  }

  review(): void {
    this.overload.review(this.env.clock.recent(), this.normal.size);
  }

  private choose(): Waiter | undefined {
    const { normal, low, urgent, overload } = this;
    const now = this.env.clock.recent();
    if (urgent.first !== undefined) return urgent.first;
    if (low.first !== undefined && this.lowRoom() > 0 && (normal.size === 0 || this.starves(low.first, now)))
      return low.first;
    if (normal.first === undefined || !overload.active) return normal.first;
    return overload.isPatient(now - normal.first.since.at) ? normal.first : normal.last;
  }

  private lowRoom(): number {
    return Math.max(0, Math.max(1, Math.floor(this.env.config.max * LOW_SHARE)) - this.bag.lentLow);
  }

  private starves(waiter: Waiter, now: number): boolean {
    if (this.bag.lentLow > 0 || now - waiter.since.at < LOW_STARVES_MS) return false;
    return this.env.config.max > 1 || this.servedSinceLow >= LOW_YIELDS_TO;
  }
}

function reportWait(waiter: Waiter, waitedMs: number, error: unknown): void {
  waiter.onWaitEnd?.(waitedMs, error);
  waiter.onWaitEnd = undefined;
}
