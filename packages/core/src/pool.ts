import { assemble, type Layers } from './assemble.js';
import type { Driver, QueryResult } from './driver.js';
import type { PoolEvents, PoolListener, PoolObserver } from './events.js';
import { checkHealth, type Health } from './health.js';
import { joinObservers } from './observers.js';
import type { AcquireOptions, CallOptions, LiveOptions, TransactionOptions } from './options.js';
import { describeLease } from './pool/describe-lease.js';
import type { CallSite } from './pool/entry.js';
import { checkCallOptions, reviseOptions } from './resolve-options.js';
import type { Lease, PoolOptions, Queryable, QueryMethods, StreamMethods } from './session/queryable.js';
import { compile, parseRequest } from './session/request.js';
import type { CompiledSql, Sql } from './sql/tag.js';
import type { PoolStats } from './stats.js';

const HEALTH_TIMEOUT_MS = 900;
const NO_OPTIONS: TransactionOptions = {};

/** How the layers above find a pool's. The ESM and CommonJS builds share it. */
export const LAYERS: unique symbol = Symbol.for('@pool/core/layers');

/** Makes a pool. It connects on first use; `await pool.ready()` does so at once. */
export function createPool<C, H = C>(driver: Driver<C, H>, options?: PoolOptions<H>): Pool<H> {
  return new Pool(assemble(driver, options));
}

/** `H` is the type of `lease.connection`. */
export class Pool<H = unknown> implements QueryMethods, StreamMethods, AsyncDisposable {
  readonly name: string;
  readonly driverName: string;
  readonly #layers: Layers;
  readonly #observers = new Set<PoolObserver>();

  /** @internal */
  constructor(layers: Layers) {
    this.name = layers.env.config.name;
    this.driverName = layers.env.driver.name;
    this.#layers = layers;
  }

  /** @internal */
  [LAYERS](): Layers {
    return this.#layers;
  }

  /** Borrows a connection until `release()`, or the end of an `await using` block. */
  acquire(options?: AcquireOptions): Promise<Lease<H>> {
    const { calls, connections } = this.#layers;
    const { leaks, lender } = connections;
    // eslint-disable-next-line @typescript-eslint/unbound-method -- only marks where the stack starts
    const callSite = leaks.recording ? leaks.callSite(this.acquire) : undefined;
    const isPlain = options === undefined && !calls.dependsOnCaller;
    return (isPlain ? lender.acquire(undefined, callSite) : this.#acquire(options, callSite)) as Promise<
      Lease<H>
    >;
  }

  #acquire(options: AcquireOptions | undefined, callSite: CallSite | undefined): Promise<Lease> {
    try {
      const checked = options === undefined ? undefined : checkCallOptions('acquire', options, this.name);
      return this.#layers.calls.acquire(checked, callSite);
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
    const { calls, context } = this.#layers;
    try {
      return calls.query(parseRequest(context, query, values, options));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Gives a query's rows one by one, in flat memory. Leaving the loop, an abort or an error frees the connection. */
  stream<Row = Record<string, unknown>>(query: Sql, options?: CallOptions): AsyncIterableIterator<Row>;
  stream<Row = Record<string, unknown>>(
    text: string,
    values?: readonly unknown[],
    options?: CallOptions,
  ): AsyncIterableIterator<Row>;
  stream(query: unknown, values?: unknown, options?: unknown): AsyncIterableIterator<unknown> {
    const { calls, context } = this.#layers;
    return calls.stream(() => parseRequest(context, query, values, options));
  }

  /** Commits if `work` resolves, and rolls back if it rejects. */
  transaction<T>(work: (tx: Queryable<H>) => Promise<T> | T, options?: TransactionOptions): Promise<T> {
    const { calls, connections } = this.#layers;
    const { leaks } = connections;
    try {
      const checked =
        options === undefined ? NO_OPTIONS : checkCallOptions('transaction', options, this.name);
      // eslint-disable-next-line @typescript-eslint/unbound-method -- only marks where the stack starts
      const callSite = leaks.recording ? leaks.callSite(this.transaction) : undefined;
      return calls.transaction(work as (tx: Queryable) => Promise<T> | T, checked, callSite);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** The text and values that this pool would send for a template. */
  compile(query: Sql): CompiledSql {
    const { text, values } = compile(this.#layers.context, query);
    return { text, values: [...values] };
  }

  /** Opens `minIdle` connections, or at least one, and rejects on the first that fails. */
  ready(): Promise<void> {
    const { connections, env } = this.#layers;
    if (connections.lender.closing) return Promise.reject(env.error('POOL_CLOSED', 'closed.'));
    return connections.connector.ready();
  }

  /** For a readiness probe: answers within `timeoutMs` (default 900), and goes ahead of waiting callers. */
  async health(options: { timeoutMs?: number } = {}): Promise<Health> {
    const { timeoutMs = HEALTH_TIMEOUT_MS } = checkCallOptions('health', options, this.name);
    return await checkHealth(this.#layers, timeoutMs);
  }

  stats(options?: { leases?: boolean }): PoolStats {
    const { connections, env } = this.#layers;
    const stats = connections.stats();
    if (options?.leases)
      stats.leases = connections.bag.lentEntries().map((entry) => describeLease(env, entry));
    return stats;
  }

  /** Throws for an event that does not exist. */
  on<E extends keyof PoolEvents>(event: E, listener: PoolListener<E>): this {
    this.#layers.env.events.on(event, listener);
    return this;
  }

  off<E extends keyof PoolEvents>(event: E, listener: PoolListener<E>): this {
    this.#layers.env.events.off(event, listener);
    return this;
  }

  /** For instrumentation: times every borrow until the returned function is called. */
  observe(observer: PoolObserver): () => void {
    const { env } = this.#layers;
    const apply = () => {
      env.observer = joinObservers([...this.#observers], env.events);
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
    const { connections, env } = this.#layers;
    env.config = reviseOptions(env.config, changes);
    if (changes.leakThresholdMs !== undefined) connections.leaks.thresholdSet();
    if (changes.minIdle !== undefined) connections.fillMinIdle();
    connections.reconfigured();
  }

  /** Holds new callers until `resume()`. Leases and callers already in the queue go on. */
  suspend(): void {
    this.#layers.connections.gate.suspend();
  }

  resume(): void {
    this.#layers.connections.resume();
  }

  /** Closes idle connections now and borrowed ones when they return, and drops connects in flight. */
  softEvict(): void {
    this.#layers.connections.retireAll('soft-evict');
  }

  /** Refuses new callers, serves those already accepted, then closes. At `timeoutMs` it stops waiting. */
  async close(options: { timeoutMs?: number } = {}): Promise<void> {
    const { timeoutMs = Infinity } = checkCallOptions('close', options, this.name);
    await this.#layers.connections.close(timeoutMs);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
