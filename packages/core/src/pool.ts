import type { Driver, QueryResult } from './driver.js';
import { Engine } from './engine.js';
import { PoolError } from './errors.js';
import type { PoolEvents, PoolListener, PoolObserver } from './events.js';
import { checkHealth, type Health } from './health.js';
import type { Lease, Queryable, QueryMethods } from './lease.js';
import type { CallSite } from './lending/entry.js';
import type { PooledLease } from './lending/pooled-lease.js';
import { joinObservers } from './observers.js';
import type {
  AcquireOptions,
  CallOptions,
  LiveOptions,
  PoolOptions,
  Settings,
  TransactionOptions,
} from './options.js';
import { OWN_POLICY } from './policy.js';
import { limitsAfterWait, within } from './queries/limits.js';
import { queryOnce } from './queries/one-shot.js';
import { parseRequest } from './queries/request.js';
import { inTransaction } from './queries/scope.js';
import type { Sql } from './queries/sql.js';
import { checkCallOptions, resolveOptions, reviseOptions } from './resolve-options.js';
import { describeLease, readStats, type PoolStats } from './stats.js';
import { systemClock, type Clock } from './time/clock.js';

const HEALTH_TIMEOUT_MS = 900;

/** Makes a pool. It connects on first use; `await pool.ready()` does so at once. */
export function createPool<C, H = C>(driver: Driver<C, H>, options?: PoolOptions<H>): Pool<H> {
  return new Pool(createEngine(driver, options), options);
}

export function createEngine<C, H>(
  driver: Driver<C, H>,
  options: PoolOptions<H> | undefined,
  clock: Clock = systemClock,
  policy = OWN_POLICY,
): Engine {
  const members = driver as unknown as Record<string, unknown> | null | undefined;
  const missing = ['connect', 'validate', 'close'].filter(
    (member) => typeof members?.[member] !== 'function',
  );
  if (missing.length > 0) {
    const message = `createPool needs a driver, such as pgDriver(url); this one has no ${missing.join(', ')}.`;
    throw new PoolError('POOL_INVALID_OPTION', message);
  }
  return new Engine(driver, resolveOptions(driver.name, options) as Settings, clock, policy);
}

/** `H` is the type of `lease.connection`. */
export class Pool<H = unknown> implements QueryMethods, AsyncDisposable {
  readonly name: string;
  readonly #engine: Engine;
  readonly #observers = new Set<PoolObserver>();

  constructor(engine: Engine, options: LiveOptions | undefined) {
    this.name = engine.settings.name;
    this.#engine = engine;
    if (options?.leakThresholdMs !== undefined) engine.leaks.thresholdSet();
  }

  /** Borrows a connection until `release()`, or the end of an `await using` block. */
  acquire(options?: AcquireOptions): Promise<Lease<H>> {
    const { leaks, lender } = this.#engine;
    // eslint-disable-next-line @typescript-eslint/unbound-method -- only marks where the stack starts
    const callSite = leaks.recording ? leaks.callSite(this.acquire) : undefined;
    const lease =
      options === undefined ? lender.acquire(undefined, callSite) : this.#acquire(options, callSite);
    return lease as Promise<Lease<H>>;
  }

  #acquire(options: AcquireOptions, callSite: CallSite | undefined): Promise<PooledLease> {
    try {
      return this.#engine.lender.acquire(checkCallOptions('acquire', options, this.name), callSite);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Borrows a connection for as long as `work` takes. */
  async use<T>(work: (lease: Lease<H>) => Promise<T> | T, options?: AcquireOptions): Promise<T> {
    const lease = await this.acquire(options);
    try {
      return await work(lease);
    } finally {
      lease.release();
    }
  }

  /** Runs one statement on any connection. */
  query<Row = Record<string, unknown>>(query: Sql, options?: CallOptions): Promise<QueryResult<Row>>;
  query<Row = Record<string, unknown>>(
    text: string,
    values?: readonly unknown[],
    options?: CallOptions,
  ): Promise<QueryResult<Row>>;
  query(query: unknown, values?: unknown, options?: unknown): Promise<QueryResult> {
    try {
      return queryOnce(this.#engine, parseRequest(this.#engine, query, values, options));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Commits if `work` resolves, and rolls back if it rejects. */
  async transaction<T>(
    work: (tx: Queryable<H>) => Promise<T> | T,
    options: TransactionOptions = {},
  ): Promise<T> {
    const checked = checkCallOptions('transaction', options, this.name);
    const { leaks, lender, settings } = this.#engine;
    const { signal, timeoutMs } = checked;
    const shorter = timeoutMs !== undefined && timeoutMs < settings.acquireTimeoutMs;
    // eslint-disable-next-line @typescript-eslint/unbound-method -- only marks where the stack starts
    const callSite = leaks.recording ? leaks.callSite(this.transaction) : undefined;
    const lease = await lender.acquire({ signal, timeoutMs: shorter ? timeoutMs : undefined }, callSite);
    try {
      const { session } = lease;
      const limits = limitsAfterWait(this.#engine, checked, session.entry.askedAt);
      const run = work as (tx: Queryable) => Promise<T> | T;
      // The borrow ends with the call, so a callback that is given up on can send nothing more.
      const limited = limits ? (tx: Queryable) => within(this.#engine, limits, () => run(tx)) : run;
      return await inTransaction(session, limited, checked, limits);
    } finally {
      lease.release();
    }
  }

  /** Opens `minIdle` connections, or at least one, and rejects on the first that fails. */
  ready(): Promise<void> {
    const engine = this.#engine;
    return engine.closing ? Promise.reject(engine.error('POOL_CLOSED', 'closed.')) : engine.connector.ready();
  }

  /** For a readiness probe: answers within `timeoutMs` (default 900). */
  async health(options: { timeoutMs?: number } = {}): Promise<Health> {
    const { timeoutMs = HEALTH_TIMEOUT_MS } = checkCallOptions('health', options, this.name);
    return await checkHealth(this.#engine, timeoutMs);
  }

  stats(options?: { leases?: boolean }): PoolStats {
    const engine = this.#engine;
    const stats = readStats(engine);
    if (options?.leases) stats.leases = engine.bag.lentEntries().map((entry) => describeLease(engine, entry));
    return stats;
  }

  on<E extends keyof PoolEvents>(event: E, listener: PoolListener<E>): this {
    this.#engine.events.on(event, listener);
    return this;
  }

  off<E extends keyof PoolEvents>(event: E, listener: PoolListener<E>): this {
    this.#engine.events.off(event, listener);
    return this;
  }

  /** For instrumentation: times every borrow until the returned function is called. */
  observe(observer: PoolObserver): () => void {
    const apply = () => {
      this.#engine.observer = joinObservers([...this.#observers], this.#engine.events);
    };
    this.#observers.add(observer);
    apply();
    return () => {
      this.#observers.delete(observer);
      apply();
    };
  }

  /** Takes effect at once, also on existing connections and waiting callers. A bad value changes nothing. */
  configure(changes: LiveOptions): void {
    const engine = this.#engine;
    engine.settings = reviseOptions(engine.settings, changes);
    if (changes.leakThresholdMs !== undefined) engine.leaks.thresholdSet();
    if (changes.minIdle !== undefined) engine.connector.refills = true;
    engine.lender.queue.rearm();
    engine.gate.held.rearm();
    engine.connector.rearm();
    engine.housekeeper.sweep();
  }

  /** Holds new callers until `resume()`. Leases and callers already in the queue go on. */
  suspend(): void {
    this.#engine.gate.suspend();
  }

  resume(): void {
    this.#engine.gate.resume();
  }

  /** Closes idle connections now and borrowed ones when they return, and drops connects in flight. */
  softEvict(): void {
    this.#engine.faults.retireAll('soft-evict');
  }

  /** Refuses new callers, serves those already accepted, then closes. At `timeoutMs` it stops waiting. */
  async close(options: { timeoutMs?: number } = {}): Promise<void> {
    const { timeoutMs = Infinity } = checkCallOptions('close', options, this.name);
    await this.#engine.shutdown.close(timeoutMs);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
