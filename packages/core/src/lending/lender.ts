import type { Engine } from '../engine.js';
import { ignore } from '../errors.js';
import type { EvictReason } from '../events.js';
import type { AcquireOptions } from '../options.js';
import type { Request } from '../queries/request.js';
import { acquireTimeouts } from './diagnosis.js';
import type { CallSite, Entry, Holder } from './entry.js';
import { PooledLease } from './pooled-lease.js';
import { WaitQueue } from './wait-queue.js';
import { Waiter, type Grant } from './waiter.js';

// One executor for all waiters, in place of a closure for each.
let resolveCaptured: (grant: Grant) => void;
let rejectCaptured: (reason: unknown) => void;
function capture(resolve: typeof resolveCaptured, reject: typeof rejectCaptured): void {
  resolveCaptured = resolve;
  rejectCaptured = reject;
}

/**
 * The acquire path, top to bottom. A caller never probes or connects by itself: it queues, the pool
 * starts what is needed, and the first waiter takes whichever connection is ready first. So one
 * deadline and one abort check, both on the waiter, cover every phase.
 *
 * The classes on this path use `private` and not `#`, which is measurably slower on Node 20.
 */
export class Lender {
  readonly queue: WaitQueue;
  private readonly engine: Engine;

  constructor(engine: Engine) {
    this.engine = engine;
    this.queue = new WaitQueue(engine.clock, {
      timeoutMs: () => engine.settings.acquireTimeoutMs,
      exempts: (waiter) => waiter.timeoutMs !== undefined && waiter.request === undefined,
      errors: () => acquireTimeouts(engine),
    });
  }

  get waiting(): number {
    return this.queue.size + this.engine.gate.held.size;
  }

  /** With a `request`, `timeoutMs` bounds more than the wait, so `acquireTimeoutMs` applies too. */
  acquire(options: AcquireOptions | undefined, callSite?: CallSite): Promise<PooledLease>;
  acquire(options: AcquireOptions | undefined, callSite: undefined, request: Request): Promise<Grant>;
  acquire(options: AcquireOptions | undefined, callSite?: CallSite, request?: Request): Promise<Grant> {
    const engine = this.engine;
    if (engine.closing)
      return Promise.reject(engine.error('POOL_CLOSED', 'closed; it takes no new callers.'));
    if (options?.signal?.aborted) return Promise.reject(options.signal.reason as unknown);
    if (!engine.pulse.beating) engine.pulse.start();

    const now = engine.clock.now();
    const holder = request !== undefined ? 'query' : options?.longLived ? 'long-lived' : 'lease';
    const entry = engine.bag.newestIdle;
    if (entry === undefined || engine.gate.suspended || this.queue.size > 0 || !this.isReady(entry, now)) {
      return this.wait(options, callSite, request, holder, now);
    }
    engine.bag.reserve(entry);
    engine.observer?.acquiring()(0);
    return Promise.resolve(this.lend(entry, now, now, holder, callSite));
  }

  private wait(
    options: AcquireOptions | undefined,
    callSite: CallSite | undefined,
    request: Request | undefined,
    holder: Holder,
    now: number,
  ): Promise<Grant> {
    const engine = this.engine;
    const { gate, settings } = engine;
    if (this.waiting >= settings.maxWaiting && this.isFull()) {
      return Promise.reject(
        engine.error('POOL_QUEUE_FULL', `${this.waiting} callers are waiting (maxWaiting).`),
      );
    }
    const promise = new Promise(capture);
    const waiter = new Waiter(engine, resolveCaptured, rejectCaptured, now, holder);
    // Kept, they would retain this caller's async context.
    resolveCaptured = rejectCaptured = ignore;
    waiter.request = request;
    waiter.callSite = callSite;
    waiter.timeoutMs = options?.timeoutMs;
    waiter.onWaitEnd = engine.observer?.acquiring();
    if (options?.signal !== undefined) waiter.watchSignals([options.signal]);
    if (gate.suspended) {
      gate.hold(waiter);
    } else {
      this.enqueue(waiter, now);
      this.supply(now);
    }
    return promise;
  }

  /** A caller with a free slot waits only for its connect, and is not refused. A stock pool does not even count it. */
  private isFull(): boolean {
    const { bag, dropIn, gate, settings } = this.engine;
    const freeSlots = gate.suspended ? 0 : settings.max - bag.lent;
    return this.waiting >= freeSlots + (dropIn === undefined ? 0 : settings.maxWaiting);
  }

  /** Starts the clock of a caller that has passed the gate. */
  enqueue(waiter: Waiter, now: number): void {
    waiter.since = now;
    if (waiter.timeoutMs !== undefined) waiter.watchDeadline(this.engine.clock, now + waiter.timeoutMs);
    this.queue.push(waiter);
  }

  /** Serves waiters from the idle stack, closing and probing as it goes, and connects for the rest. */
  supply(now: number): void {
    const { bag, checker, closer, connector } = this.engine;
    for (let waiter, entry; (waiter = this.queue.first) && (entry = bag.newestIdle);) {
      const reason = this.evictReason(entry, now);
      if (reason !== undefined) {
        closer.close(entry, reason);
      } else if (!this.needsProbe(entry, now)) {
        bag.reserve(entry);
        this.serve(waiter, entry, now);
      } else if (checker.promising < this.queue.size) {
        checker.probe(entry);
      } else {
        break;
      }
    }
    connector.grow();
  }

  /** Takes in an entry that has come free. One that has just answered is `proven`, and is not probed. */
  offer(entry: Entry, now: number, proven: boolean): void {
    const { bag, closer } = this.engine;
    const reason = this.evictReason(entry, now);
    const waiter = this.queue.first;
    if (proven) entry.aliveAt = now;
    if (reason !== undefined) {
      closer.close(entry, reason);
    } else if (waiter === undefined) {
      bag.putIdle(entry);
    } else if (proven || !this.needsProbe(entry, now)) {
      this.serve(waiter, entry, now);
    } else {
      bag.putIdle(entry);
      this.supply(now);
    }
  }

  private serve(waiter: Waiter, entry: Entry, now: number): void {
    if (waiter.request !== undefined && this.engine.batcher.dispatch(entry, now)) return;
    waiter.endWait(now);
    waiter.grant(this.lend(entry, now, waiter.since, waiter.holder, waiter.callSite));
  }

  private lend(
    entry: Entry,
    now: number,
    askedAt: number,
    holder: Holder,
    callSite: CallSite | undefined,
  ): PooledLease {
    const engine = this.engine;
    this.markLent(entry, now, holder);
    entry.callSite = callSite;
    entry.askedAt = askedAt;
    engine.counters.acquired++;
    return new PooledLease(entry);
  }

  markLent(entry: Entry, now: number, holder: Holder): void {
    this.engine.bag.markLent(entry);
    entry.holder = holder;
    entry.lentAt = now;
  }

  /** Ends the current borrow of an entry. */
  release(entry: Entry): void {
    const engine = this.engine;
    entry.turn++;
    if (entry.holder === 'leaked') engine.leaks.returned(entry);
    engine.observer?.released(engine.clock.now() - entry.lentAt);
    if (entry.session !== undefined) return engine.recycler.recycle(entry, entry.session);
    if (entry.state !== 'lent') return;

    // Nothing ran that the pool could see. Where it sees all use, that is no sign of life either.
    const now = (entry.idleSince = engine.clock.recent());
    if (!engine.seesAllUse) entry.aliveAt = now;
    engine.bag.reserve(entry);
    this.offer(entry, now, false);
  }

  evictReason(entry: Entry, now: number): EvictReason | undefined {
    const { bag, settings, closing } = this.engine;
    if (entry.evictReason !== undefined) return entry.evictReason;
    if (now >= entry.bornAt + settings.maxLifetimeMs * entry.jitterFactor) return 'lifetime';
    if (bag.entries.size > settings.max) return 'surplus';
    return closing && this.queue.size === 0 ? 'pool-closed' : undefined;
  }

  private needsProbe(entry: Entry, now: number): boolean {
    const { clock, settings } = this.engine;
    return now - entry.aliveAt >= settings.aliveBypassWindowMs || entry.aliveAt < clock.wokeAt;
  }

  private isReady(entry: Entry, now: number): boolean {
    return !this.needsProbe(entry, now) && this.evictReason(entry, now) === undefined;
  }
}
