import type { QueryResult } from '../driver.js';
import type { Engine } from '../engine.js';
import type { WaitEnd } from '../observers.js';
import type { AcquireOptions } from '../options.js';
import type { Request } from '../queries/request.js';
import type { Moment } from '../time/clock.js';
import { Watch, type PendingCall } from '../time/watch.js';
import { acquireTimeout, diagnose } from './diagnosis.js';
import type { CallSite } from './entry.js';
import type { PooledLease } from './pooled-lease.js';
import type { WaitQueue } from './wait-queue.js';

/** A `pool.query` that left in a batch gets its result, and never a lease. */
export type Grant = PooledLease | QueryResult;

/** A caller that could not be served at once. */
export class Waiter implements PendingCall {
  /** Unset once the caller is settled. */
  resolve: ((outcome: Grant | Promise<never>) => void) | undefined = undefined;
  /** Also unset while the caller's read is out in a batch. */
  queue: WaitQueue | undefined = undefined;
  previous: Waiter | undefined = undefined;
  next: Waiter | undefined = undefined;
  onWaitEnd: WaitEnd | undefined = undefined;
  /** When it came, or passed the gate. */
  since: Moment;
  readonly options: AcquireOptions | undefined;
  readonly callSite: CallSite | undefined;
  readonly request: Request | undefined;
  private watch: Watch | undefined = undefined;
  private readonly engine: Engine;

  constructor(
    engine: Engine,
    since: Moment,
    options: AcquireOptions | undefined,
    callSite: CallSite | undefined,
    request: Request | undefined,
  ) {
    this.since = since;
    this.options = options;
    this.callSite = callSite;
    this.request = request;
    this.engine = engine;
  }

  watchSignal(): void {
    const signal = this.options?.signal;
    if (signal !== undefined) this.watch = new Watch(this, [signal]);
  }

  watchTimeout(): void {
    const { clock } = this.engine;
    const timeoutMs = this.options?.timeoutMs;
    if (timeoutMs !== undefined) (this.watch ??= new Watch(this, [])).until(clock, clock.now() + timeoutMs);
  }

  /** Leaves the queue and records the wait. */
  endWait(now: number, error?: unknown): void {
    const { counters } = this.engine;
    const waitedMs = now - this.since.at;
    this.queue?.remove(this);
    counters.waits++;
    counters.waitMs += waitedMs;
    if (this.onWaitEnd !== undefined) this.reportWait(waitedMs, error);
  }

  private reportWait(waitedMs: number, error: unknown): void {
    this.onWaitEnd?.(waitedMs, error);
    this.onWaitEnd = undefined;
  }

  settle(outcome: Grant | Promise<never>): void {
    this.watch?.stop();
    this.resolve?.(outcome);
    this.resolve = undefined;
  }

  interrupt(reason: unknown): void {
    if (this.queue !== undefined) this.endWait(this.engine.clock.recent(), reason);
    // Keeping no `reject` spares every waiter a closure.
    if (this.resolve !== undefined) this.settle(Promise.reject(reason));
  }

  timeOut(): void {
    const engine = this.engine;
    this.interrupt(
      this.queue === undefined ? engine.queryTimedOut() : acquireTimeout(engine, this, diagnose(engine)),
    );
  }
}
