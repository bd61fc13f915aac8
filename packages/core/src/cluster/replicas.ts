import type { QueryResult } from '../driver.js';
import type { CallOptions, TransactionOptions } from '../options.js';
import type { Pool } from '../pool.js';
import { checkCallOptions } from '../resolve-options.js';
import type { Queryable } from '../session/queryable.js';
import type { Sql } from '../sql/tag.js';
import { readQuery } from './arguments.js';
import type { Calls } from './calls.js';
import type { FreshnessOptions } from './freshness.js';
import type { Limits } from './limits.js';
import { DECLINED, readOnReplica, type Read } from './replica-read.js';
import type { Roles } from './roles.js';
import type { Router } from './router.js';

export interface ReplicaOptions extends CallOptions, FreshnessOptions {}

type ReplicaTransactionOptions = ReplicaOptions & Pick<TransactionOptions, 'isolation' | 'readOnly'>;

/** Reads that go to the least busy replica that is far enough, or else to the primary. */
export interface Replicas<H = unknown> {
  query<Row = Record<string, unknown>>(query: Sql, options?: ReplicaOptions): Promise<QueryResult<Row>>;
  query<Row = Record<string, unknown>>(
    text: string,
    values?: readonly unknown[],
    options?: ReplicaOptions,
  ): Promise<QueryResult<Row>>;
  /** For several reads, or a stream, on one server. `work` never runs twice. */
  transaction<T>(work: (tx: Queryable<H>) => Promise<T> | T, options?: ReplicaTransactionOptions): Promise<T>;
}

/** Where replicas fail one after the other, the primary answers. */
const MOST_TRIES = 2;

export class ReplicaReads<H> implements Replicas<H> {
  primaryReads = 0;
  readonly #roles: Roles<H>;
  readonly #router: Router<H>;
  readonly #calls: Calls<H>;

  constructor(roles: Roles<H>, router: Router<H>, calls: Calls<H>) {
    this.#roles = roles;
    this.#router = router;
    this.#calls = calls;
  }

  async query<Row>(query: unknown, values?: unknown, given?: unknown): Promise<QueryResult<Row>> {
    const { pool } = this.#roles.primary;
    const { options = {}, run } = readQuery(pool, query, values, given);
    const result = await this.#read(checkCallOptions('replicaQuery', options, pool.name), run, (limits) => ({
      limits,
      run: (on) => run(on, onLease(limits())),
    }));
    return result as QueryResult<Row>;
  }

  async transaction<T>(
    work: (tx: Queryable<H>) => Promise<T> | T,
    options: ReplicaTransactionOptions = {},
  ): Promise<T> {
    return this.#read(
      checkCallOptions('replicaTransaction', options, this.#roles.primary.pool.name),
      (pool, left) => pool.transaction(work, left),
      (limits) => ({
        limits,
        transaction: (lease, body) => lease.transaction(body, onLease(limits())),
        run: async (tx) => work(tx),
      }),
    );
  }

  #read<T>(
    { maxLagMs, after, ...options }: ReplicaOptions,
    onPrimary: (pool: Pool<H>, options: CallOptions) => Promise<T>,
    onReplica: (limits: Limits) => Read<H, T>,
  ): Promise<T> {
    const roles = this.#roles;
    const ambient = roles.ambient();
    if (ambient !== undefined) {
      this.primaryReads++;
      return onPrimary(ambient.pool, options);
    }
    return this.#calls.accept(options, async (limits) => {
      for (let tries = 1; ; tries++) {
        const { primary } = roles;
        const route = await this.#router.route({ maxLagMs, after }, limits);
        if (route !== undefined) {
          const result = await readOnReplica(route, onReplica(limits));
          if (result !== DECLINED) return result;
          if (route.replica.down && tries < MOST_TRIES) continue;
        }
        if (!roles.inDoubt && primary === roles.primary) break;
        const server = primary.answer?.server;
        await roles.reach(limits);
        if (after === undefined) break;
        // The position was found on a server that may not be the one that answers now.
        await roles.primary.refresh();
        if (roles.primary.down) throw roles.primary.error;
        if (roles.primary.answer?.server === server) break;
      }
      this.primaryReads++;
      return onPrimary(roles.primary.pool, limits());
    });
  }
}

/** The lease already has the call's settings, and has done its waiting. */
function onLease(options: CallOptions): CallOptions {
  return { ...options, settings: undefined, priority: undefined };
}
