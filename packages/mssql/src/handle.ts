import { PoolError, type Borrow } from '@pool/core';
import { deliver } from '@pool/core/adapter';
import mssql from 'mssql';
import { Channel } from './channel.js';
import type { Connection } from './connection.js';
import { BasePool, type Acquired } from './internals.js';

/** `lease.connection`: a ConnectionPool whose only connection is the leased one. */
export type MssqlConnection = mssql.ConnectionPool;

/** mssql's two forms of an asynchronous method. */
export function promiseOrCallback<T, Self>(
  self: Self,
  outcome: Promise<T>,
  callback: ((error: unknown, result?: T) => void) | undefined,
): Promise<T> | Self {
  if (typeof callback !== 'function') return outcome;
  deliver(outcome, (result) => callback(null, result), callback);
  return self;
}

export class LeasedConnection extends BasePool {
  readonly #connection: Connection;
  readonly #borrow: Borrow;

  constructor(connection: Connection, borrow: Borrow) {
    super({ ...connection.config });
    this.#connection = connection;
    this.#borrow = borrow;
    this.collation = connection.link().databaseCollation;
  }

  /** True after the borrow too, so that a request gets as far as `acquire`, which says what is wrong. */
  get connected(): boolean {
    return true;
  }

  get healthy(): boolean {
    return !this.#borrow.ended && this.#connection.status !== 'dead';
  }

  get working(): boolean {
    const { status } = this.#connection;
    return status === 'busy' || status === 'streaming';
  }

  /** For the drop-in, where a lone Request stands for a query on the pool itself. */
  openForPool(requester: unknown): Channel {
    if (requester instanceof mssql.Request) this.#borrow.limitToOneStatement();
    return new Channel(this.#connection, this.#borrow, requester);
  }

  /** Resolves when all that was sent has been answered. */
  drained(): Promise<void> {
    return this.#connection.drained();
  }

  acquire(requester: unknown, callback?: Acquired): Promise<Channel> | this {
    const outcome = this.#whileBorrowed().then(() => new Channel(this.#connection, this.#borrow, requester));
    return promiseOrCallback(this, outcome, callback && ((error, got) => callback(error, got, this.config)));
  }

  release(channel: Channel | undefined): this {
    channel?.leave();
    return this;
  }

  connect(callback?: (error: unknown) => void): Promise<this> | this {
    return promiseOrCallback(this, this.#whileBorrowed(), callback);
  }

  close(callback?: (error: unknown) => void): Promise<never> | this {
    const message = 'mssql: the pool owns this connection. Call lease.release() or lease.evict().';
    const refusal = this.#borrow.ended ? this.#borrow.refusal() : new PoolError('POOL_UNSUPPORTED', message);
    return promiseOrCallback<never, this>(this, Promise.reject(refusal), callback);
  }

  #whileBorrowed(): Promise<this> {
    return this.#borrow.ended ? Promise.reject(this.#borrow.refusal()) : Promise.resolve(this);
  }
}
