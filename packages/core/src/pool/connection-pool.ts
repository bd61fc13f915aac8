import type { Environment } from '../environment.js';
import type { EvictReason } from '../events.js';
import type { PoolStats } from '../stats.js';
import { Bag } from './bag.js';
import type { BudgetShare, SharedBudget } from './budget.js';
import { Checker } from './checker.js';
import { Closer } from './closer.js';
import type { Opener } from './connect-attempt.js';
import { Connector, type Demand } from './connector.js';
import { Demotion } from './demotion.js';
import { acquireTimeouts, type Symptoms } from './diagnosis.js';
import { Dialer } from './dialer.js';
import { Entry, type SessionView } from './entry.js';
import { Faults } from './faults.js';
import { Heartbeat } from './heartbeat.js';
import { Housekeeper } from './housekeeper.js';
import { LeakDetector } from './leak-detector.js';
import { Lender } from './lender.js';
import { LinkWatchdog } from './link-watchdog.js';
import { Shutdown } from './shutdown.js';
import { SuspendSemaphore } from './suspend-semaphore.js';
import { WaitingLine } from './waiting-line.js';

/** What the layer above supplies. The pool layer itself knows nothing of statements. */
export interface SessionLayer<Lease> {
  attach(entry: Entry): SessionView;
  setUp(entry: Entry): Promise<void>;
  readonly createLease: (entry: Entry) => Lease;
}

/** Puts the parts of the pool layer together, and tells each of what the others did. */
export class ConnectionPool<Lease = unknown> {
  readonly bag: Bag;
  readonly line: WaitingLine;
  readonly gate: SuspendSemaphore;
  readonly lender: Lender<Lease>;
  readonly connector: Connector;
  readonly checker: Checker;
  readonly closer: Closer;
  readonly faults: Faults;
  readonly demotion: Demotion;
  readonly leaks: LeakDetector;
  readonly housekeeper: Housekeeper;
  readonly heartbeat: Heartbeat;
  /** Hears of each failed connect, and may use the error to turn waiting callers away. */
  onConnectFailed: ((error: () => Error) => void) | undefined;
  readonly #env: Environment;
  readonly #share: BudgetShare | undefined;
  readonly #dialer: Dialer;
  readonly #shutdown: Shutdown;
  #draining = 0;
  /** `createPool` connects lazily, so `minIdle` is filled only from the first use on. */
  #used = false;

  constructor(env: Environment, sessions: SessionLayer<Lease>) {
    this.#env = env;
    const share = (this.#share = (env.config.budget as SharedBudget | undefined)?.join({
      now: () => env.clock.now(),
      isShort: () => this.connector.isShort,
      grow: () => this.connector.grow(),
      closeIdle: (entry) => this.closer.close(entry, 'budget'),
    }));
    const heartbeat = (this.heartbeat = new Heartbeat(env.clock, () => this.#hasWork()));
    const bag = (this.bag = new Bag(share));
    const line = (this.line = new WaitingLine(env, bag, heartbeat, () =>
      acquireTimeouts(env, this.symptoms()),
    ));
    const gate = (this.gate = new SuspendSemaphore(env, line));
    const leaks = (this.leaks = new LeakDetector(env, bag));
    const dialer = (this.#dialer = new Dialer(env, share));
    const closer = (this.closer = new Closer(env, bag, heartbeat, {
      closing: (entry) => this.#closing(entry),
      closed: (entry) => this.#closed(entry),
    }));
    const faults = (this.faults = new Faults(env, bag, closer));
    const checker = (this.checker = new Checker(env, bag, closer, heartbeat, (entry) =>
      this.lender.offer(entry, env.clock.now(), true),
    ));
    const opener = this.#opener(sessions);
    const connector = (this.connector = new Connector(
      env,
      { bag, heartbeat, share, opener },
      this.#demand(),
    ));
    const lending = { bag, line, gate, connector, checker, closer, leaks, heartbeat, share };
    const lender = (this.lender = new Lender(env, lending, sessions.createLease));
    this.housekeeper = new Housekeeper(env, { bag, checker, closer, leaks, lender });
    this.demotion = new Demotion(env, dialer, () => this.retireAll('read-only'));
    this.#shutdown = new Shutdown(env, { bag, line, connector, closer, heartbeat });

    const watchdog = new LinkWatchdog(env, { bag, connector, dialer, faults, heartbeat });
    heartbeat.onBeat(() => {
      line.review();
      this.#hurry();
      connector.review();
      watchdog.review();
      this.#shutdown.review();
    });
  }

  /** Keeps a released connection out of use, and the process alive, until its last statement has ended. */
  async drain(entry: Entry, ended: Promise<unknown>): Promise<void> {
    this.bag.reserve(entry);
    this.#draining++;
    try {
      await ended;
    } catch (error) {
      this.closer.close(entry, 'released-busy', error);
    } finally {
      this.#draining--;
    }
  }

  /** Closes idle connections now and the others when they come free, and drops connects in flight. */
  retireAll(reason: EvictReason): void {
    for (const entry of [...this.bag.entries]) this.faults.retire(entry, reason);
    this.connector.forgetFailures();
    this.connector.abandonAll(reason);
    this.connector.grow();
  }

  resume(): void {
    this.gate.resume();
    this.lender.supply();
  }

  /** Applies a new `env.config` to the connections and callers that there are. */
  reconfigured(): void {
    this.line.rearm();
    this.gate.held.rearm();
    this.connector.rearm();
    this.housekeeper.sweep();
  }

  fillMinIdle(): void {
    this.#used = true;
  }

  async close(timeoutMs: number): Promise<void> {
    const refusal = () => this.#env.error('POOL_CLOSED', 'closed while this caller waited.');
    this.lender.closing = true;
    this.gate.held.rejectAll(refusal);
    this.connector.failReadiness(refusal());
    await this.#shutdown.close(timeoutMs);
    this.housekeeper.stop();
    this.#dialer.abandonQuestions();
    this.#share?.stopWaiting();
  }

  stats(): PoolStats {
    const { bag, line } = this;
    const { config, counters } = this.#env;
    const levels = {
      total: bag.entries.size,
      active: bag.lent,
      idle: bag.idle.length,
      waiting: this.lender.waiting,
      activeLow: bag.lentLow,
      waitingLow: line.low.size,
      connecting: this.connector.opening,
      closing: this.closer.closing,
      max: config.max,
      minIdle: config.minIdle,
      overloaded: line.overload.active,
      suspended: this.gate.suspended,
      closed: this.lender.closing && !this.#shutdown.underWay,
    };
    return Object.assign(levels, counters, config.budget && { budget: config.budget.stats() });
  }

  symptoms(): Symptoms {
    return {
      stats: this.stats(),
      lent: this.bag.lentEntries(),
      draining: this.#draining,
      waitsForBudget: this.#share?.isWaiting === true && this.connector.isShort,
      lastFailure: this.connector.lastFailure ?? this.checker.lastFailure,
    };
  }

  #opener(sessions: SessionLayer<Lease>): Opener {
    const { clock, driver } = this.#env;
    return {
      connect: (signal) => this.#dialer.connect(signal),
      adopt: (id, connection) => {
        const entry = new Entry(id, connection, clock.random(), (made) => sessions.attach(made));
        this.faults.watch(entry);
        driver.link?.unref?.(connection);
        return entry;
      },
      setUp: (entry) => sessions.setUp(entry),
      isLost: (entry, error) => this.faults.isLost(entry, error),
      close: (entry, reason, error) => this.closer.close(entry, reason, error),
    };
  }

  #demand(): Demand {
    return {
      unserved: () => this.#unserved(),
      missingIdle: () => {
        this.#used ||= this.heartbeat.beating;
        if (!this.#used || this.lender.closing || this.gate.suspended) return 0;
        return Math.max(0, this.#env.config.minIdle - this.bag.idle.length - this.checker.size);
      },
      closing: () => this.closer.closing,
      connected: (entry, now) => {
        this.checker.lastFailure = undefined;
        this.lender.offer(entry, now, true);
        this.housekeeper.start();
      },
      failed: (error, stuck) => (stuck ? this.line.rejectAll(error) : this.onConnectFailed?.(error)),
      finished: () => this.#shutdown.review(),
    };
  }

  #unserved(): number {
    return Math.max(0, this.line.demand - this.checker.onTime);
  }

  /** The budget's slot for a connection that never joined the bag goes back with its connect attempt. */
  #closing(entry: Entry): void {
    this.checker.forget(entry);
    if (entry.hasOpened()) this.#share?.returning();
  }

  #closed(entry: Entry): void {
    if (entry.hasOpened()) this.#share?.returned();
    this.lender.supply();
    this.#shutdown.review();
  }

  /** Stops waiting for probes, resets and closes that hang, as far as callers need their slots. */
  #hurry(): void {
    const { checker, closer, connector, line } = this;
    const waiter = line.next;
    if (waiter === undefined) return;
    checker.hurry({
      patienceMs: waiter.options?.timeoutMs ?? this.#env.config.acquireTimeoutMs,
      connectMs: connector.connectMs,
      lacksSlots: () => connector.freeSlots + connector.opening + closer.closing < line.demand,
    });
    if (this.#unserved() > 0) closer.hurry();
    this.lender.supply();
  }

  #hasWork(): boolean {
    const inUse = this.bag.lent + this.lender.waiting + this.#draining;
    return inUse > 0 || this.connector.awaited || this.#shutdown.underWay;
  }
}
