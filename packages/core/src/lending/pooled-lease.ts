import type { QueryResult } from '../driver.js';
import type { Lease, Queryable } from '../lease.js';
import type { TransactionOptions } from '../options.js';
import { SessionScope } from '../queries/scope.js';
import { Session } from '../queries/session.js';
import type { Entry } from './entry.js';

/** A new object for every borrow, so that a stale holder cannot touch the next one. */
export class PooledLease implements Lease {
  /** The one `#` member, because each costs time: it keeps the connection's secrets out of `inspect`. */
  readonly #entry: Entry;
  private readonly turn: number;

  static {
    // A promise looks for `then` on its value, and here the search stops early.
    Object.defineProperty(this.prototype, 'then', { value: undefined });
  }

  constructor(entry: Entry) {
    this.#entry = entry;
    this.turn = entry.turn;
  }

  /** Made on first use, so that a bare acquire + release allocates nothing else. */
  get session(): Session {
    const entry = this.#entry;
    if (entry.turn !== this.turn) throw entry.engine.leaseEnded(entry);
    return (entry.session ??= new Session(entry.engine, entry));
  }

  get connection(): unknown {
    const bare = this.#entry.engine.lendsBare && this.#entry.turn === this.turn;
    return bare ? this.#entry.connection : this.session.handle;
  }

  async query<Row>(query: unknown, values?: unknown, options?: unknown): Promise<QueryResult<Row>> {
    return await new SessionScope(this.session).query<Row>(query, values, options);
  }

  async transaction<T>(work: (tx: Queryable) => Promise<T> | T, options?: TransactionOptions): Promise<T> {
    return await new SessionScope(this.session).transaction(work, options);
  }

  release(): void {
    const entry = this.#entry;
    if (entry.turn === this.turn) entry.engine.lender.release(entry);
  }

  evict(): void {
    if (this.#entry.turn === this.turn) this.#entry.evictReason ??= 'requested';
    this.release();
  }

  [Symbol.dispose](): void {
    this.release();
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.release();
    return Promise.resolve();
  }
}
