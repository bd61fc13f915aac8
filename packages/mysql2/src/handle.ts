import { PoolError, type Borrow } from '@pool/core';
import { deliver, guard, ignore, refuse } from '@pool/core/adapter';
import type { ConnectionOptions, PoolConnection } from 'mysql2';
import { Calls } from './calls.js';
import { copySettings, FORMATTING_METHODS, type Callback, type Command, type Settings } from './internals.js';
import { PromiseHandle } from './promise-handle.js';
import { recordOrigin } from './reset.js';
import type { Session } from './session.js';

const RULES = { inert: new Set(['escape', 'escapeId', 'format', 'raw', ...FORMATTING_METHODS]) };

/** The pool's side of a handle, for the drop-in. */
export const BEHIND = Symbol('session and borrow');
export type Handle = PoolConnection & { [BEHIND]: { session: Session; borrow: Borrow } };

/** mysql2's callback connection, for the length of one borrow. */
export function callbackHandle(session: Session, borrow: Borrow): PoolConnection {
  return Overrides.handleFor(session, borrow);
}

class Overrides {
  readonly #session: Session;
  readonly #borrow: Borrow;
  readonly #calls: Calls;
  readonly #handle: PoolConnection;
  #config: Settings | undefined;

  static handleFor(session: Session, borrow: Borrow): PoolConnection {
    return new Overrides(session, borrow).#handle;
  }

  private constructor(session: Session, borrow: Borrow) {
    this.#session = session;
    this.#borrow = borrow;
    this.#calls = new Calls(session, borrow);
    this.#handle = guard(session.wire, borrow, RULES, this) as unknown as PoolConnection;
  }

  get [BEHIND](): Handle[typeof BEHIND] {
    return { session: this.#session, borrow: this.#borrow };
  }

  /** Programs change it. A borrower's first change makes a copy that ends with the borrow; those of set-up last. */
  get config(): Settings {
    const { wire } = this.#session;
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

  prepare(sql: unknown, callback?: Callback): Command {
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
    return this.#answer(callback, (done) => this.#session.wire.connect(done));
  }

  ping(callback?: Callback): unknown {
    return this.#answer(callback, (done) => this.#session.wire.ping(done));
  }

  reset(callback?: Callback): unknown {
    const session = this.#session;
    return this.#answer(callback, (done) => {
      this.#changesSession();
      // mysql2 follows a reset with a statement of its own.
      session.wire.reset((error) => void session.settle().then(() => done(error)));
    });
  }

  changeUser(options: ConnectionOptions | Callback, callback?: Callback): unknown {
    if (typeof options === 'function') return this.changeUser({}, options);
    const session = this.#session;
    const { isSetUp } = this.#borrow;
    return this.#answer(callback, (done) => {
      // No reset brings the first login back.
      if (!isSetUp) this.#borrow.discard();
      this.#changesSession();
      session.wire.changeUser(options, (error) => {
        if (error || !isSetUp) return done(error);
        // A login made in set-up is what later resets return to.
        const recorded = session.settle().then(() => recordOrigin(session));
        deliver(recorded, () => done(null), done);
      });
    });
  }

  unprepare(sql: string): void {
    if (!this.#borrow.ended) this.#session.wire.unprepare(sql);
  }

  pause(): void {
    if (!this.#borrow.ended) this.#session.wire.pause();
  }

  resume(): void {
    if (!this.#borrow.ended) this.#session.wire.resume();
  }

  destroy(): void {
    if (this.#borrow.ended) return;
    this.#borrow.discard();
    this.#session.destroy();
  }

  close(): void {
    this.destroy();
  }

  end(callback?: Callback): unknown {
    return this.#answer(callback, (done) => {
      this.#borrow.discard();
      void this.#session.settle().then(() => done(null));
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

  #changesSession(): void {
    this.#borrow.markDirty();
    this.#session.epoch++;
  }
}
