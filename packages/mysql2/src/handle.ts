import { PoolError, type Borrow } from '@pool/core';
import { deliver, guard, ignore, refuse } from '@pool/core/adapter';
import type { ConnectionOptions, PoolConnection } from 'mysql2';
import { Calls, textOf } from './calls.js';
import type { MysqlConnection } from './connection.js';
import { copySettings, FORMATTING_METHODS, type Callback, type Command, type Settings } from './internals.js';
import { PromiseHandle } from './promise-handle.js';
import { nativeKey } from './query.js';

const RULES = { inert: new Set(['escape', 'escapeId', 'format', 'raw', ...FORMATTING_METHODS]) };

/** The pool's side of a handle, for the drop-in. */
export const BORROWED = Symbol('connection and borrow');
export type Handle = PoolConnection & { [BORROWED]: { connection: MysqlConnection; borrow: Borrow } };

/** mysql2's callback connection, for the length of one borrow. */
export function callbackHandle(connection: MysqlConnection, borrow: Borrow): PoolConnection {
  return Overrides.handleFor(connection, borrow);
}

class Overrides {
  readonly #connection: MysqlConnection;
  readonly #borrow: Borrow;
  readonly #calls: Calls;
  readonly #handle: PoolConnection;
  #config: Settings | undefined;

  static handleFor(connection: MysqlConnection, borrow: Borrow): PoolConnection {
    return new Overrides(connection, borrow).#handle;
  }

  private constructor(connection: MysqlConnection, borrow: Borrow) {
    this.#connection = connection;
    this.#borrow = borrow;
    this.#calls = new Calls(connection, borrow);
    this.#handle = guard(connection.parts.wire, borrow, RULES, this) as unknown as PoolConnection;
  }

  get [BORROWED](): Handle[typeof BORROWED] {
    return { connection: this.#connection, borrow: this.#borrow };
  }

  /** Programs change it. A borrower's first change makes a copy that ends with the borrow; those of set-up last. */
  get config(): Settings {
    const { wire } = this.#connection.parts;
    const borrow = this.#borrow;
    const own = wire.config;
    if (borrow.isSetUp && !borrow.ended) return own;
    let copy: Settings | undefined;
    return (this.#config ??= new Proxy(own, {
      get: (_, key): unknown => Reflect.get(copy ?? own, key),
      set(_, key, value) {
        if (copy === undefined && !borrow.ended) {
          wire.config = copy = copySettings(own);
          borrow.onEnd(() => (wire.config = own));
        }
        return Reflect.set(copy ?? {}, key, value);
      },
    }));
  }

  query(sql: unknown, values?: unknown, callback?: unknown): Command {
    return this.#calls.query(sql, values, callback);
  }

  execute(sql: unknown, values?: unknown, callback?: unknown): Command {
    return this.#calls.execute(sql, values, callback);
  }

  prepare(sql: unknown, callback?: Callback): Command | undefined {
    return this.#calls.prepare(sql, callback ?? ignore);
  }

  beginTransaction(callback?: Callback): Command {
    return this.query('START TRANSACTION', callback);
  }

  commit(callback?: Callback): Command {
    return this.query('COMMIT', callback);
  }

  rollback(callback?: Callback): Command {
    return this.query('ROLLBACK', callback);
  }

  connect(callback?: Callback): unknown {
    return this.#answer(callback, (done) => this.#connection.parts.wire.connect(done));
  }

  ping(callback?: Callback): unknown {
    return this.#answer(callback, (done) => this.#connection.parts.wire.ping(done));
  }

  /** Brings the session back to how set-up left it. */
  reset(callback?: Callback): unknown {
    const connection = this.#connection;
    return this.#answer(callback, (done) => {
      this.#borrow.markDirty();
      const reset = connection.settle().then(() => connection.parts.session.resetForBorrower());
      deliver(reset, () => done(null), done);
    });
  }

  changeUser(options: ConnectionOptions | Callback, callback?: Callback): unknown {
    if (typeof options === 'function') return this.changeUser({}, options);
    const { wire, session, pipeline, statements } = this.#connection.parts;
    return this.#answer(callback, (done) => {
      // No reset brings the first login back. A login made in set-up is what later resets return to.
      if (!session.isSettingUp) this.#borrow.discard();
      this.#borrow.markDirty();
      wire.changeUser(options, (error) => {
        statements.forget();
        session.noteNewLogin();
        pipeline.statusIsStale = true;
        done(error);
      });
    });
  }

  unprepare(sql: unknown): void {
    if (!this.#borrow.ended) this.#connection.parts.statements.drop(nativeKey(textOf(sql)));
  }

  pause(): void {
    if (!this.#borrow.ended) this.#connection.parts.wire.pause();
  }

  resume(): void {
    if (!this.#borrow.ended) this.#connection.parts.wire.resume();
  }

  destroy(): void {
    if (this.#borrow.ended) return;
    this.#borrow.discard();
    this.#connection.destroy();
  }

  close(): void {
    this.destroy();
  }

  end(callback?: Callback): unknown {
    return this.#answer(callback, (done) => {
      this.#borrow.discard();
      void this.#connection.settle().then(() => done(null));
    });
  }

  release(): never {
    throw new PoolError('POOL_UNSUPPORTED', 'lease.connection belongs to its lease. Call lease.release().');
  }

  [Symbol.dispose](): void {
    this.#handle.release();
  }

  promise(promise?: PromiseConstructor): PromiseHandle {
    return new PromiseHandle(this.#handle, promise);
  }

  #answer(callback: Callback | undefined, send: (done: Callback) => unknown): unknown {
    const done = callback ?? ignore;
    return this.#borrow.ended ? refuse(this.#borrow, [done]) : send(this.#calls.answering(done));
  }
}
