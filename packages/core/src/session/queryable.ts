import type { QueryResult } from '../driver.js';
import type { CallOptions, OptionsWith, TransactionOptions } from '../options.js';
import type { Sql } from '../sql/tag.js';

export interface QueryMethods {
  query<Row = Record<string, unknown>>(query: Sql, options?: CallOptions): Promise<QueryResult<Row>>;
  /** Takes the database's own placeholders. */
  query<Row = Record<string, unknown>>(
    text: string,
    values?: readonly unknown[],
    options?: CallOptions,
  ): Promise<QueryResult<Row>>;
}

export interface StreamMethods {
  /** Gives the rows one by one, in flat memory. Nothing is sent until the first is asked for. */
  stream<Row = Record<string, unknown>>(query: Sql, options?: CallOptions): AsyncIterableIterator<Row>;
  stream<Row = Record<string, unknown>>(
    text: string,
    values?: readonly unknown[],
    options?: CallOptions,
  ): AsyncIterableIterator<Row>;
}

/** Statements on one connection: a lease, a transaction, or the session that `onConnect` sets up. */
export interface Queryable<H = unknown> extends QueryMethods, StreamMethods {
  /** The driver's own API. It refuses work once the borrow has ended. */
  readonly connection: H;
  /** Commits if `work` resolves and rolls back if it rejects. Inside a transaction it is a savepoint. */
  transaction<T>(work: (tx: Queryable<H>) => Promise<T> | T, options?: TransactionOptions): Promise<T>;
}

/** One borrow of one connection. */
export interface Lease<H = unknown> extends Queryable<H>, Disposable, AsyncDisposable {
  /** Hands the connection back. A second call does nothing. */
  release(): void;
  /** Ends the lease and closes its connection. */
  evict(): void;
}

/** The options of `createPool`. `H` is the type of `lease.connection`. */
export type PoolOptions<H = unknown> = OptionsWith<Queryable<H>>;
