import type { QueryResult } from '../driver.js';
import type { Engine } from '../engine.js';
import type { Lease, Queryable } from '../lease.js';
import type { TransactionOptions } from '../options.js';
import { SessionScope } from '../queries/scope.js';
import { Session } from '../queries/session.js';
import type { Entry } from './entry.js';

/** A new object for every borrow, so that a stale holder cannot touch the next one. */
export class PooledLease implements Lease {
  readonly #engine: Engine;
  readonly #entry: Entry;
  readonly #turn: number;

  constructor(engine: Engine, entry: Entry) {
    this.#engine = engine;
    this.#entry = entry;
    this.#turn = entry.turn;
  }

  /** Made on first use, so that a bare acquire + release allocates nothing else. */
  get session(): Session {
    const entry = this.#entry;
    if (entry.turn !== this.#turn) throw this.#engine.leaseEnded(entry);
    return (entry.session ??= new Session(this.#engine, entry));
  }

  get connection(): unknown {
    const bare = this.#engine.lendsBare && this.#entry.turn === this.#turn;
    return bare ? this.#entry.connection : this.session.handle;
  }

  async query<Row>(query: unknown, values?: unknown, options?: unknown): Promise<QueryResult<Row>> {
    return await new SessionScope(this.session).query<Row>(query, values, options);
  }

  async transaction<T>(work: (tx: Queryable) => Promise<T> | T, options?: TransactionOptions): Promise<T> {
    return await new SessionScope(this.session).transaction(work, options);
  }

  release(): void {
    if (this.#entry.turn === this.#turn) this.#engine.lender.release(this.#entry);
  }

  evict(): void {
    if (this.#entry.turn === this.#turn) this.#entry.evictReason ??= 'requested';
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
