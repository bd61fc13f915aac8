import type { QueryResult } from '../driver.js';
import type { TransactionOptions } from '../options.js';
import { ActiveBorrow, leaseEnded } from './borrow.js';
import { handleOf } from './handle-borrow.js';
import type { Lease, Queryable } from './queryable.js';
import { lazyRows, Scope } from './scope.js';
import type { Session } from './session.js';

/** A new object for every borrow, so that a stale holder cannot touch the next one. */
export class PooledLease implements Lease {
  /** The one `#` member, because each costs time: it keeps the connection's secrets out of `inspect`. */
  readonly #session: Session;
  private readonly turn: number;

  static {
    // A promise looks for `then` on its value, and here the search stops early.
    Object.defineProperty(this.prototype, 'then', { value: undefined });
  }

  constructor(session: Session) {
    this.#session = session;
    this.turn = session.entry.turn;
  }

  static sessionOf(lease: PooledLease): Session {
    const session = lease.#session;
    if (session.entry.turn !== lease.turn) throw leaseEnded(session);
    return session;
  }

  /** Made on first use, so that a bare acquire + release allocates nothing else. */
  static borrowOf(lease: PooledLease): ActiveBorrow {
    const session = PooledLease.sessionOf(lease);
    return (session.borrower as ActiveBorrow | undefined) ?? new ActiveBorrow(session);
  }

  get connection(): unknown {
    const { context, entry } = PooledLease.sessionOf(this);
    const { expose, session, status, queries } = context.env.driver;
    const needsNoCare = (expose ?? session ?? status ?? queries) === undefined;
    return needsNoCare ? entry.connection : handleOf(PooledLease.borrowOf(this));
  }

  query<Row>(query: unknown, values?: unknown, options?: unknown): Promise<QueryResult<Row>> {
    return this.isOpen()
      ? this.scope().query(query, values, options)
      : Promise.reject(leaseEnded(this.#session));
  }

  stream<Row>(query: unknown, values?: unknown, options?: unknown): AsyncIterableIterator<Row> {
    if (this.isOpen()) return this.scope().stream(query, values, options);
    return lazyRows(
      () => leaseEnded(this.#session),
      (error) => Promise.reject(error),
    );
  }

  async transaction<T>(work: (tx: Queryable) => Promise<T> | T, options?: TransactionOptions): Promise<T> {
    return await this.scope().transaction(work, options);
  }

  release(): void {
    const session = this.#session;
    if (session.entry.turn !== this.turn) return;
    if (session.borrower === undefined) session.releaseUnused();
    else (session.borrower as ActiveBorrow).release();
  }

  evict(): void {
    if (this.isOpen()) PooledLease.borrowOf(this).evict();
  }

  [Symbol.dispose](): void {
    this.release();
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.release();
    return Promise.resolve();
  }

  private isOpen(): boolean {
    return this.#session.entry.turn === this.turn;
  }

  private scope(): Scope {
    const borrow = PooledLease.borrowOf(this);
    return new Scope(borrow, undefined, borrow.settings);
  }
}
