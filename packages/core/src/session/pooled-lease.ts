import type { QueryResult } from '../driver.js';
import type { TransactionOptions } from '../options.js';
import { ActiveBorrow, leaseEnded } from './borrow.js';
import { evict, release } from './hand-back.js';
import { handleOfLease } from './handle-borrow.js';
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

  static borrowOf(lease: PooledLease): ActiveBorrow {
    return ActiveBorrow.on(PooledLease.sessionOf(lease));
  }

  get connection(): unknown {
    return handleOfLease(PooledLease.sessionOf(this));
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
    else release(ActiveBorrow.on(session));
  }

  evict(): void {
    if (this.isOpen()) evict(PooledLease.borrowOf(this));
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
