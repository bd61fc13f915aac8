import type { Clock } from '../time/clock.js';
import { Deadline, type Stalls } from '../time/deadline.js';
import type { Waiter } from './waiter.js';

export interface Expiry {
  timeoutMs(): number;
  /** Whether the waiter has a deadline of its own in place of the queue's. */
  exempts(waiter: Waiter): boolean;
  readonly stalls?: Stalls;
  /** Gives the error for each waiter of one sweep. */
  errors(): (waiter: Waiter) => Error;
}

/** Waiters in arrival order, under one timer. Joining and leaving take constant time. */
export class WaitQueue {
  size = 0;
  first: Waiter | undefined = undefined;
  last: Waiter | undefined = undefined;
  /** Neither this waiter nor any ahead of it is under the queue's timeout. */
  private lastExempt: Waiter | undefined = undefined;
  /** Left running when its waiter is served, so that a moving queue sets no timers. */
  private deadline: Deadline | undefined = undefined;
  private readonly clock: Clock;
  private readonly expiry: Expiry;

  constructor(clock: Clock, expiry: Expiry) {
    this.clock = clock;
    this.expiry = expiry;
  }

  push(waiter: Waiter): void {
    this.link(waiter, this.last, undefined);
    if (this.deadline === undefined) this.arm();
  }

  /** Puts waiters, given oldest first, back in their places. It passes over those that are older still. */
  restore(waiters: readonly Waiter[]): void {
    let next = this.first;
    for (const waiter of waiters) {
      while (next !== undefined && next.since.at < waiter.since.at) next = next.next;
      this.link(waiter, next === undefined ? this.last : next.previous, next);
    }
    this.lastExempt = undefined;
    this.rearm();
  }

  remove(waiter: Waiter): void {
    const { previous, next } = waiter;
    if (previous === undefined) this.first = next;
    else previous.next = next;
    if (next === undefined) this.last = previous;
    else next.previous = previous;
    if (this.lastExempt === waiter) this.lastExempt = previous;
    waiter.queue = waiter.previous = waiter.next = undefined;
    this.size--;
  }

  rejectAll(errorFor: (waiter: Waiter) => unknown): void {
    while (this.first !== undefined) this.first.interrupt(errorFor(this.first));
    this.rearm();
  }

  /** Applies a changed timeout to those who already wait. */
  rearm(): void {
    this.deadline?.cancel();
    this.arm();
  }

  private link(waiter: Waiter, previous: Waiter | undefined, next: Waiter | undefined): void {
    waiter.queue = this;
    waiter.previous = previous;
    waiter.next = next;
    if (previous === undefined) this.first = waiter;
    else previous.next = waiter;
    if (next === undefined) this.last = waiter;
    else next.previous = waiter;
    this.size++;
  }

  private oldestTimed(): Waiter | undefined {
    let waiter = this.lastExempt === undefined ? this.first : this.lastExempt.next;
    for (; waiter !== undefined && this.expiry.exempts(waiter); waiter = waiter.next)
      this.lastExempt = waiter;
    return waiter;
  }

  private arm(): void {
    const oldest = this.oldestTimed();
    const timeoutMs = this.expiry.timeoutMs();
    const span = { timeoutMs, stalls: this.expiry.stalls };
    this.deadline =
      oldest && new Deadline(this.clock, oldest.since.at + timeoutMs, () => this.expire(), span);
  }

  private expire(): void {
    const now = this.clock.now();
    const timeoutMs = this.expiry.timeoutMs();
    let errorFor: ((waiter: Waiter) => Error) | undefined;
    for (let waiter; (waiter = this.oldestTimed()) && waiter.since.at + timeoutMs <= now;) {
      errorFor ??= this.expiry.errors();
      waiter.interrupt(errorFor(waiter));
    }
    this.arm();
  }
}
