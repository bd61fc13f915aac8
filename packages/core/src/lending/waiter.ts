import type { QueryResult } from '../driver.js';
import type { Engine } from '../engine.js';
import type { WaitEnd } from '../observers.js';
import type { Request } from '../queries/request.js';
import { PendingCall } from '../time/pending-call.js';
import { acquireTimeout, diagnose } from './diagnosis.js';
import type { CallSite, Holder } from './entry.js';
import type { PooledLease } from './pooled-lease.js';
import type { WaitQueue } from './wait-queue.js';

/** A `pool.query` that left in a batch gets its result, and never a lease. */
export type Grant = PooledLease | QueryResult;

/** A caller that could not be served at once. */
export class Waiter extends PendingCall {
  /** Unset once the caller is settled, and while its read is out in a batch. */
  queue: WaitQueue | undefined = undefined;
  previous: Waiter | undefined = undefined;
  next: Waiter | undefined = undefined;
  since: number;
  /** The caller's own limit, which starts after the gate. */
  timeoutMs: number | undefined = undefined;
  readonly holder: Holder;
  request: Request | undefined = undefined;
  callSite: CallSite | undefined = undefined;
  onWaitEnd: WaitEnd | undefined = undefined;
  settled = false;
  private readonly engine: Engine;
  private readonly resolve: (grant: Grant) => void;
  private readonly reject: (reason: unknown) => void;

  constructor(
    engine: Engine,
    resolve: (grant: Grant) => void,
    reject: (reason: unknown) => void,
    since: number,
    holder: Holder,
  ) {
    super();
    this.since = since;
    this.holder = holder;
    this.engine = engine;
    this.resolve = resolve;
    this.reject = reject;
  }

  /** Leaves the queue and records the wait. */
  endWait(now: number, error?: unknown): void {
    const { counters } = this.engine;
    const waitedMs = now - this.since;
    this.queue?.remove(this);
    counters.waits++;
    counters.waitMs += waitedMs;
    this.onWaitEnd?.(waitedMs, error);
    this.onWaitEnd = undefined;
  }

  grant(grant: Grant): void {
    this.settled = true;
    this.stopWatching();
    this.resolve(grant);
  }

  interrupt(reason: unknown): void {
    if (this.queue !== undefined) this.endWait(this.engine.clock.recent(), reason);
    this.settled = true;
    this.stopWatching();
    this.reject(reason);
  }

  protected timeOut(): void {
    const engine = this.engine;
    this.interrupt(
      this.queue === undefined ? engine.queryTimedOut() : acquireTimeout(engine, this, diagnose(engine)),
    );
  }
}
