import type { Environment } from '../environment.js';
import type { EvictReason } from '../events.js';
import type { AcquireOptions } from '../options.js';
import type { Bag } from './bag.js';
import type { BudgetShare } from './budget.js';
import type { Checker } from './checker.js';
import type { Closer } from './closer.js';
import type { Connector } from './connector.js';
import type { CallSite, Entry, Holder } from './entry.js';
import type { Heartbeat } from './heartbeat.js';
import type { LeakDetector } from './leak-detector.js';
import type { SuspendSemaphore } from './suspend-semaphore.js';
import { Waiter, type Purpose } from './waiter.js';
import type { WaitingLine } from './waiting-line.js';

interface Parts {
  readonly bag: Bag;
  readonly line: WaitingLine;
  readonly gate: SuspendSemaphore;
  readonly connector: Connector;
  readonly checker: Checker;
  readonly closer: Closer;
  readonly leaks: LeakDetector;
  readonly heartbeat: Heartbeat;
  readonly share: BudgetShare | undefined;
}

/**
 * The acquire path, top to bottom. A caller never probes or connects by itself: it queues, the pool
 * starts what is needed, and the next waiter takes whichever connection is ready first. So one
 * deadline and one abort check, both on the waiter, cover every phase.
 *
 * The classes on this path use `private` and not `#`, which is measurably slower on Node 20. Rare work
 * has methods of its own, so that the common path is small enough for V8 to inline.
 */
export class Lender<Lease> {
  /** Set for good by `close()`. */
  closing = false;
  /** Offered a free entry whenever the next waiter is a query. Returns whether it has served it, with others. */
  serveTogether: ((entry: Entry, now: number) => boolean) | undefined = undefined;
  private readonly env: Environment;
  private readonly bag: Bag;
  private readonly line: WaitingLine;
  private readonly gate: SuspendSemaphore;
  private readonly heartbeat: Heartbeat;
  private readonly parts: Parts;
  private readonly createLease: (entry: Entry) => Lease;

  constructor(env: Environment, parts: Parts, createLease: (entry: Entry) => Lease) {
    this.env = env;
    this.bag = parts.bag;
    this.line = parts.line;
    this.gate = parts.gate;
    this.heartbeat = parts.heartbeat;
    this.parts = parts;
    this.createLease = createLease;
  }

  get waiting(): number {
    return this.line.size + this.gate.held.size;
  }

  acquire(options: AcquireOptions | undefined, callSite?: CallSite, purpose?: Purpose): Promise<Lease> {
    if (this.closing || options?.signal?.aborted) return this.refuse(options);
    if (!this.heartbeat.beating) this.heartbeat.start();

    const mustWait = this.line.size > 0 || this.gate.suspended || options?.priority === 'low';
    const entry = mustWait ? undefined : this.bag.newestIdle;
    if (entry !== undefined) {
      const now = this.env.clock.now();
      if (this.isReady(entry, now)) {
        const lease = this.lend(entry, holderOf(options, purpose), now, now, callSite);
        this.env.observer?.acquiring()(0);
        return Promise.resolve(lease);
      }
    }
    return this.wait(options, callSite, purpose);
  }

  private wait(
    options: AcquireOptions | undefined,
    callSite: CallSite | undefined,
    purpose: Purpose | undefined,
  ): Promise<Lease> {
    const { env, gate, line } = this;
    const { clock, config } = env;
    if (this.waiting >= config.maxWaiting && this.isFull(purpose)) return this.refuse(options);
    const since = line.size > 0 ? clock.moment() : { at: clock.now() };
    const waiter = new Waiter(line, since, options, callSite, purpose);
    const promise = new Promise<Lease>((resolve) => (waiter.resolve = resolve as Waiter['resolve']));
    waiter.onWaitEnd = env.observer?.acquiring();
    if (options !== undefined) waiter.watchSignal();
    if (gate.suspended) {
      gate.hold(waiter);
    } else {
      line.push(waiter);
      // With every connection lent, only a release can help.
      if (this.bag.lent < config.max) this.supply();
    }
    return promise;
  }

  /** For a borrower that must change connections. It was accepted before, so nothing turns it away or holds it. */
  acquireAgain(signal: AbortSignal, callSite: CallSite | undefined): Promise<Lease> {
    const waiter = new Waiter(this.line, { at: this.env.clock.now() }, { signal }, callSite, {
      kind: 'urgent',
    });
    const promise = new Promise<Lease>((resolve) => (waiter.resolve = resolve as Waiter['resolve']));
    waiter.watchSignal();
    this.line.push(waiter);
    this.supply();
    return promise;
  }

  private refuse(options: AcquireOptions | undefined): Promise<never> {
    const { env } = this;
    if (this.closing) return Promise.reject(env.error('POOL_CLOSED', 'closed; it takes no new callers.'));
    if (options?.signal?.aborted) return Promise.reject(options.signal.reason as unknown);
    return Promise.reject(env.error('POOL_QUEUE_FULL', `${this.waiting} callers are waiting (maxWaiting).`));
  }

  /** A caller with a free slot waits only for its connect, and is not refused. */
  private isFull(purpose: Purpose | undefined): boolean {
    const freeSlots = this.gate.suspended ? 0 : this.env.config.max - this.bag.lent;
    return this.waiting >= freeSlots && purpose?.kind !== 'urgent';
  }

  /** Serves waiters from the idle stack, closing and probing as it goes, and connects for the rest. */
  supply(): void {
    const { bag, checker, closer, connector, line } = this.parts;
    for (let waiter, entry; (entry = bag.newestIdle) && (waiter = line.next);) {
      const now = this.env.clock.now();
      const reason = this.evictReason(entry, now);
      if (reason !== undefined) {
        closer.close(entry, reason);
      } else if (!this.needsProbe(entry, now)) {
        this.serve(waiter, entry, now);
      } else if (checker.onTime < line.demand) {
        checker.probe(entry);
      } else {
        break;
      }
    }
    connector.grow();
  }

  private serve(waiter: Waiter, entry: Entry, now: number): void {
    const { options, purpose } = waiter;
    if (purpose?.kind === 'query' && this.serveTogether?.(entry, now)) return;
    const lease = this.lend(entry, holderOf(options, purpose), waiter.since.at, now, waiter.callSite);
    if (options?.priority === 'low') this.bag.setLowPriority(entry, true);
    this.line.endWait(waiter, now);
    waiter.settle(lease);
  }

  lend(entry: Entry, holder: Holder, askedAt: number, now: number, callSite?: CallSite): Lease {
    // An entry that passes straight from one borrower to the next stays lent.
    if (entry.state !== 'lent') this.bag.markLent(entry);
    entry.lent(holder, askedAt, now, callSite);
    this.env.counters.acquired++;
    return this.createLease(entry);
  }

  /** Makes the lease on an entry invalid. Follow it with `passOn`, once the connection is fit to be lent. */
  endLease(entry: Entry): void {
    entry.returned();
    if (entry.holder === 'leaked' || entry.lowPriority || this.env.observer !== undefined)
      this.noteReturn(entry);
  }

  private noteReturn(entry: Entry): void {
    const { clock, observer } = this.env;
    this.bag.setLowPriority(entry, false);
    if (entry.holder === 'leaked') this.parts.leaks.returned(entry);
    observer?.released(clock.now() - entry.lentAt);
  }

  /** Hands a connection that has come back to the next waiter, or puts it away. */
  passOn(entry: Entry, now: number): void {
    entry.cameFree(now);
    const waiter = this.line.next;
    if (waiter !== undefined && this.isReady(entry, now)) return this.serve(waiter, entry, now);
    this.bag.reserve(entry);
    this.offer(entry, now, false);
  }

  /** Takes in an entry that is free. One that has just answered is `proven`, and is not probed. */
  offer(entry: Entry, now: number, proven: boolean): void {
    const reason = this.evictReason(entry, now);
    const waiter = this.line.next;
    if (proven) entry.answered(now);
    if (reason !== undefined) {
      this.parts.closer.close(entry, reason, entry.failure);
    } else if (waiter !== undefined && (proven || !this.needsProbe(entry, now))) {
      this.serve(waiter, entry, now);
    } else {
      this.bag.putIdle(entry);
      if (waiter !== undefined) this.supply();
    }
  }

  evictReason(entry: Entry, now: number): EvictReason | undefined {
    const { config } = this.env;
    if (entry.evictReason !== undefined) return entry.evictReason;
    if (now >= entry.bornAt + config.maxLifetimeMs * entry.jitterFactor) return 'lifetime';
    if (this.bag.entries.size > config.max) return 'surplus';
    if (this.parts.share?.mustYield(entry, now, this.line.size > 0)) return 'budget';
    return this.closing && this.line.size === 0 ? 'pool-closed' : undefined;
  }

  isReady(entry: Entry, now: number): boolean {
    return !this.needsProbe(entry, now) && this.evictReason(entry, now) === undefined;
  }

  private needsProbe(entry: Entry, now: number): boolean {
    const { clock, config } = this.env;
    return now - entry.aliveAt >= config.aliveBypassWindowMs || entry.aliveAt < clock.wokeAt;
  }
}

function holderOf(options: AcquireOptions | undefined, purpose: Purpose | undefined): Holder {
  return purpose?.kind === 'query' ? 'query' : options?.longLived ? 'long-lived' : 'lease';
}
