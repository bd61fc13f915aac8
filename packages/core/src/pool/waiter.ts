import type { WaitEnd } from '../observers.js';
import type { AcquireOptions } from '../options.js';
import type { Clock, Moment } from '../time/clock.js';
import { Watch, type PendingCall } from '../time/watch.js';
import type { CallSite } from './entry.js';

/** What a caller wants a connection for, where that is not a plain lease. Its `timeoutMs` covers that work too. */
export interface Purpose {
  /** `'urgent'` is the pool's own need, such as a health check, and goes ahead of every caller. */
  readonly kind: 'query' | 'transaction' | 'urgent';
}

/** What a waiter tells when its caller gives up. */
export interface WaiterOwner {
  gaveUp(waiter: Waiter, reason: unknown): void;
  timeoutError(waiter: Waiter): Error;
}

/** A caller that could not be served at once. */
export class Waiter implements PendingCall {
  /** Takes a lease, or the result of a query that left in a batch. Unset once the caller is settled. */
  resolve: ((outcome: unknown) => void) | undefined = undefined;
  /** Also unset while the caller's query is out in a batch. */
  queue: { remove(waiter: Waiter): void } | undefined = undefined;
  previous: Waiter | undefined = undefined;
  next: Waiter | undefined = undefined;
  onWaitEnd: WaitEnd | undefined = undefined;
  /** When it came, or the pool was resumed. */
  since: Moment;
  readonly options: AcquireOptions | undefined;
  readonly callSite: CallSite | undefined;
  readonly purpose: Purpose | undefined;
  private watch: Watch | undefined = undefined;
  private readonly owner: WaiterOwner;

  constructor(
    owner: WaiterOwner,
    since: Moment,
    options: AcquireOptions | undefined,
    callSite: CallSite | undefined,
    purpose: Purpose | undefined,
  ) {
    this.since = since;
    this.options = options;
    this.callSite = callSite;
    this.purpose = purpose;
    this.owner = owner;
  }

  watchSignal(): void {
    const signal = this.options?.signal;
    if (signal !== undefined) this.watch = new Watch(this, [signal]);
  }

  watchTimeout(clock: Clock): void {
    const timeoutMs = this.options?.timeoutMs;
    if (timeoutMs !== undefined) (this.watch ??= new Watch(this, [])).until(clock, clock.now() + timeoutMs);
  }

  settle(outcome: unknown): void {
    this.watch?.stop();
    this.resolve?.(outcome);
    this.resolve = undefined;
  }

  /** Keeping no `reject` spares every waiter a closure. */
  fail(reason: unknown): void {
    if (this.resolve !== undefined) this.settle(Promise.reject(reason));
  }

  interrupt(reason: unknown): void {
    this.owner.gaveUp(this, reason);
    this.fail(reason);
  }

  timeOut(): void {
    this.interrupt(this.owner.timeoutError(this));
  }
}
