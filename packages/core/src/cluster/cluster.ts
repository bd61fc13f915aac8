import type { QueryResult } from '../driver.js';
import type { AcquireOptions, CallOptions, TransactionOptions } from '../options.js';
import type { Pool } from '../pool.js';
import { checkCallOptions } from '../resolve-options.js';
import type { Lease, Queryable, QueryMethods, StreamMethods } from '../session/queryable.js';
import type { Sql } from '../sql/tag.js';
import { checkClusterOptions, readQuery, type ClusterOptions } from './arguments.js';
import { Calls } from './calls.js';
import { Member } from './member.js';
import { ReplicaReads, type Replicas } from './replicas.js';
import { Roles } from './roles.js';
import { Router } from './router.js';
import { readStats, type ClusterStats } from './stats.js';

/** Joins the pools of a primary and its replicas. It connects on first use. */
export function createCluster<H = unknown>(options: ClusterOptions<H>): Cluster<H> {
  return new Cluster(options);
}

/** Its own calls go to the primary, whichever pool that is by now. */
export class Cluster<H = unknown> implements QueryMethods, StreamMethods, AsyncDisposable {
  readonly name: string;
  readonly pools: readonly Pool<H>[];
  readonly #calls: Calls<H>;
  readonly #roles: Roles<H>;
  readonly #router: Router<H>;
  readonly #reads: ReplicaReads<H>;

  constructor(options: ClusterOptions<H>) {
    const { name, primary, replicas, catchUpMs } = checkClusterOptions(options);
    const join = (pool: Pool<H>) =>
      new Member(pool, (member) => {
        this.#roles.heard(member);
        this.#router.heard(member);
      });
    this.name = name;
    this.pools = [primary, ...replicas];
    this.#roles = new Roles(join(primary), replicas.map(join));
    const { clock } = this.#roles.primary.internals;
    this.#router = new Router(this.#roles, clock, catchUpMs);
    this.#calls = new Calls(this.#roles, clock);
    this.#reads = new ReplicaReads(this.#roles, this.#router, this.#calls);
  }

  get primary(): Pool<H> {
    return this.#roles.primary.pool;
  }

  /** For reads that may go to a replica. */
  get replica(): Replicas<H> {
    return this.#reads;
  }

  query<Row = Record<string, unknown>>(query: Sql, options?: CallOptions): Promise<QueryResult<Row>>;
  query<Row = Record<string, unknown>>(
    text: string,
    values?: readonly unknown[],
    options?: CallOptions,
  ): Promise<QueryResult<Row>>;
  query(query: unknown, values?: unknown, options?: unknown): Promise<QueryResult> {
    const pool = this.#calls.readyPrimary();
    return pool
      ? pool.query(query as string, values as [], options as CallOptions).catch(this.#roles.rethrow)
      : this.#query(query, values, options);
  }

  async #query(query: unknown, values: unknown, options: unknown): Promise<QueryResult> {
    const call = readQuery(this.primary, query, values, options);
    return this.#onPrimary('query', call.options, call.run);
  }

  stream<Row = Record<string, unknown>>(query: Sql, options?: CallOptions): AsyncIterableIterator<Row>;
  stream<Row = Record<string, unknown>>(
    text: string,
    values?: readonly unknown[],
    options?: CallOptions,
  ): AsyncIterableIterator<Row>;
  stream(query: unknown, values?: unknown, options?: unknown): AsyncIterableIterator<unknown> {
    const { pool } = this.#roles.ambient() ?? this.#roles.primary;
    return pool.stream(query as string, values as [], options as CallOptions);
  }

  transaction<T>(work: (tx: Queryable<H>) => Promise<T> | T, options?: TransactionOptions): Promise<T> {
    return this.#onPrimary('transaction', options, (pool, left) => pool.transaction(work, left));
  }

  use<T>(work: (lease: Lease<H>) => Promise<T> | T, options?: AcquireOptions): Promise<T> {
    return this.#onPrimary('acquire', options, (pool, left) => pool.use(work, left));
  }

  acquire(options?: AcquireOptions): Promise<Lease<H>> {
    return this.#onPrimary('acquire', options, (pool, left) => pool.acquire(left));
  }

  /** Stands for every write that was confirmed before the call. Pass it as `after`, in any process. */
  async position(options: Pick<CallOptions, 'signal' | 'timeoutMs'> = {}): Promise<string> {
    const checked = checkCallOptions('position', options, this.name);
    return this.#calls.accept(checked, (limits) => this.#router.position(limits));
  }

  stats(): ClusterStats {
    return readStats(this.#roles, this.#reads.primaryReads);
  }

  /** Refuses new calls, serves those already accepted, and closes every pool. At `timeoutMs` it stops waiting. */
  async close(options: { timeoutMs?: number } = {}): Promise<void> {
    const left = await this.#calls.close(checkCallOptions('close', options, this.name));
    await Promise.all(this.pools.map((pool) => pool.close(left)));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #onPrimary<O extends CallOptions, T>(
    method: 'query' | 'transaction' | 'acquire',
    options: O | undefined,
    call: (pool: Pool<H>, options: O | undefined) => Promise<T>,
  ): Promise<T> {
    const pool = this.#calls.readyPrimary();
    if (pool !== undefined) return call(pool, options).catch(this.#roles.rethrow);
    return this.#calls.accept(checkCallOptions(method, options ?? ({} as O), this.name), async (limits) => {
      await this.#roles.reach(limits);
      return call(this.primary, limits()).catch(this.#roles.rethrow);
    });
  }
}
