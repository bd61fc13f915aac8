import type { Engine } from '../engine.js';
import type { EvictReason } from '../events.js';
import type { AcquireOptions } from '../options.js';
import type { Request } from '../queries/request.js';
import { acquireTimeouts } from './diagnosis.js';
import type { CallSite, Entry, Holder } from './entry.js';
import { PooledLease } from './pooled-lease.js';
import { WaitQueue } from './wait-queue.js';
import { Waiter, type Grant } from './waiter.js';

/**
 * The acquire path, top to bottom. A caller never probes or connects by itself: it queues, the pool
 * starts what is needed, and the first waiter takes whichever connection is ready first. So one
 * deadline and one abort check, both on the waiter, cover every phase.
 *
 * The classes on this path use `private` and not `#`, which is measurably slower on Node 20. Rare work
 * has methods of its own, so that the common path is small enough for V8 to inline.
 */
export class Lender {
  readonly queue: WaitQueue;
  private readonly engine: Engine;

  constructor(engine: Engine) {
    this.engine = engine;
    this.queue = new WaitQueue(engine.clock, {
      timeoutMs: () => engine.settings.acquireTimeoutMs,
      exempts: (waiter) => waiter.options?.timeoutMs !== undefined && waiter.request === undefined,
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
    if (engine.closing || options?.signal?.aborted) return this.refuse(options);
    if (!engine.pulse.beating) engine.pulse.start();

    const entry = this.queue.size > 0 || engine.gate.suspended ? undefined : engine.bag.newestIdle;
    if (entry !== undefined) {
      const now = engine.clock.now();
      if (this.isReady(entry, now)) {
        const lease = this.lend(entry, now, holderOf(options, request), callSite);
        entry.askedAt = now;
        engine.observer?.acquiring()(0);
        return Promise.resolve(lease);
      }
    }
    return this.wait(options, callSite, request);
  }

  private wait(
    options: AcquireOptions | undefined,
    callSite: CallSite | undefined,
    request: Request | undefined,
  ): Promise<Grant> {
    const engine = this.engine;
    const { bag, clock, gate, settings } = engine;
    if (this.waiting >= settings.maxWaiting && this.isFull()) return this.refuse(options);
    const since = this.queue.size > 0 ? clock.moment() : { at: clock.now() };
    const waiter = new Waiter(engine, since, options, callSite, request);
    const promise = new Promise<Grant>((resolve) => (waiter.resolve = resolve));
    waiter.onWaitEnd = engine.observer?.acquiring();
    if (options !== undefined) waiter.watchSignal();
    if (gate.suspended) {
      gate.hold(waiter);
    } else {
      this.enqueue(waiter);
      // With every connection lent, only a release can help.
      if (bag.lent < settings.max) this.supply();
    }
    return promise;
  }

  private refuse(options: AcquireOptions | undefined): Promise<never> {
    const engine = this.engine;
    if (engine.closing)
      return Promise.reject(engine.error('POOL_CLOSED', 'closed; it takes no new callers.'));
    if (options?.signal?.aborted) return Promise.reject(options.signal.reason as unknown);
    return Promise.reject(
      engine.error('POOL_QUEUE_FULL', `${this.waiting} callers are waiting (maxWaiting).`),
    );
  }

  /** A caller with a free slot waits only for its connect, and is not refused. */
  private isFull(): boolean {
    const { bag, gate, policy, settings } = this.engine;
    const freeSlots = gate.suspended ? 0 : settings.max - bag.lent;
    return this.waiting >= freeSlots + (policy.countsConnecting ? 0 : settings.maxWaiting);
  }

  /** Starts the clock of a caller that has passed the gate. */
  enqueue(waiter: Waiter): void {
    if (waiter.options !== undefined) waiter.watchTimeout();
    this.queue.push(waiter);
  }

  /** Serves waiters from the idle stack, closing and probing as it goes, and connects for the rest. */
  supply(): void {
    const { bag, checker, clock, closer, connector } = this.engine;
    for (let waiter, entry; (waiter = this.queue.first) && (entry = bag.newestIdle);) {
      const now = clock.now();
      const reason = this.evictReason(entry, now);
      if (reason !== undefined) {
        closer.close(entry, reason);
      } else if (!this.needsProbe(entry, now)) {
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
    } else if (waiter !== undefined && (proven || !this.needsProbe(entry, now))) {
      this.serve(waiter, entry, now);
    } else {
      bag.putIdle(entry);
      if (waiter !== undefined) this.supply();
    }
  }

  private serve(waiter: Waiter, entry: Entry, now: number): void {
    if (waiter.request !== undefined && this.engine.batcher.dispatch(entry, now)) return;
    const lease = this.lend(entry, now, holderOf(waiter.options, waiter.request), waiter.callSite);
    entry.askedAt = waiter.since.at;
    waiter.endWait(now);
    waiter.settle(lease);
  }

  private lend(entry: Entry, now: number, holder: Holder, callSite: CallSite | undefined): PooledLease {
    // An entry that passes straight from one borrower to the next stays lent.
    if (entry.state !== 'lent') this.engine.bag.markLent(entry);
    entry.holder = holder;
    entry.lentAt = now;
    entry.callSite = callSite;
    this.engine.counters.acquired++;
    return new PooledLease(entry);
  }

  /** Ends the current borrow of an entry. */
  release(entry: Entry): void {
    const engine = this.engine;
    entry.turn++;
    if (entry.holder === 'leaked' || engine.observer !== undefined) this.reportReturn(entry);
    if (entry.session !== undefined) return engine.recycler.recycle(entry, entry.session);
    if (entry.state !== 'lent') return;

    // Nothing ran that the pool could see. Where it sees all use, that is no sign of life either.
    const now = (entry.idleSince = engine.clock.recent());
    if (!engine.seesAllUse) entry.aliveAt = now;
    const waiter = this.queue.first;
    if (waiter !== undefined && this.isReady(entry, now)) return this.serve(waiter, entry, now);
    engine.bag.reserve(entry);
    this.offer(entry, now, false);
  }

  private reportReturn(entry: Entry): void {
    const { clock, leaks, observer } = this.engine;
    if (entry.holder === 'leaked') leaks.returned(entry);
    observer?.released(clock.now() - entry.lentAt);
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

function holderOf(options: AcquireOptions | undefined, request: Request | undefined): Holder {
  return request !== undefined ? 'query' : options?.longLived ? 'long-lived' : 'lease';
}
