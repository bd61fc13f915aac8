import { PoolError, type Borrow } from '@pool/core';
import { deliver, guard, ignore, inCallerContext, refuse } from '@pool/core/adapter';
import type { ConnectionOptions, PoolConnection, QueryOptions } from 'mysql2';
import {
  copySettings,
  failCommand,
  FORMATTING_METHODS,
  isCommand,
  untyped,
  type Callback,
  type Command,
  type PreparedStatement,
  type Settings,
} from './internals.js';
import { textToJudge } from './native-text.js';
import { PromiseHandle } from './promise-handle.js';
import { recordOrigin } from './reset.js';
import type { Session } from './session.js';
import type { Wire } from './wire.js';

const INERT = new Set<PropertyKey>(['escape', 'escapeId', 'format', 'raw', ...FORMATTING_METHODS]);

/** mysql2's callback connection, for the length of one borrow. */
export function callbackHandle(session: Session, borrow: Borrow): PoolConnection {
  const { wire } = session;
  const calls = new Calls(session, borrow);
  const whileBorrowed =
    <A extends unknown[]>(work: (...args: A) => unknown) =>
    (...args: A) =>
      borrow.ended ? undefined : work(...args);
  const withCallback = (send: (done: Callback) => unknown) => (callback?: Callback) =>
    borrow.ended ? refuse(borrow, [callback ?? ignore]) : send(calls.answering(callback ?? ignore));
  const drop = whileBorrowed(() => {
    borrow.discard();
    session.destroy();
  });
  const release = () => {
    throw new PoolError('POOL_UNSUPPORTED', 'lease.connection belongs to its lease. Call lease.release().');
  };

  const overrides = Object.assign(new LentSettings(wire, borrow), {
    query: (sql: unknown, values?: unknown, callback?: unknown) => calls.query(sql, values, callback),
    execute: (sql: unknown, values?: unknown, callback?: unknown) => calls.execute(sql, values, callback),
    prepare: (sql: unknown, callback?: Callback) => calls.prepare(sql, callback ?? ignore),
    beginTransaction: (callback?: Callback) => calls.query('START TRANSACTION', callback),
    commit: (callback?: Callback) => calls.query('COMMIT', callback),
    rollback: (callback?: Callback) => calls.query('ROLLBACK', callback),
    connect: withCallback((done) => wire.connect(done)),
    ping: withCallback((done) => wire.ping(done)),
    reset: withCallback((done) => {
      borrow.markDirty();
      session.epoch++;
      // mysql2 follows a reset with a statement of its own.
      wire.reset((error) => void session.settle().then(() => done(error)));
    }),
    changeUser: (options: ConnectionOptions | Callback, callback?: Callback) =>
      withCallback((done) => {
        // No reset brings the first login back.
        if (!borrow.isSetUp) borrow.discard();
        borrow.markDirty();
        session.epoch++;
        wire.changeUser(typeof options === 'function' ? {} : options, (error) => {
          if (error || !borrow.isSetUp) return done(error);
          // A login made in set-up is what later resets return to.
          deliver(
            session.settle().then(() => recordOrigin(session)),
            () => done(null),
            done,
          );
        });
      })(typeof options === 'function' ? options : callback),
    unprepare: whileBorrowed((sql: string) => void wire.unprepare(sql)),
    pause: whileBorrowed(() => wire.pause()),
    resume: whileBorrowed(() => wire.resume()),
    destroy: drop,
    close: drop,
    end: withCallback((done) => {
      borrow.discard();
      void session.settle().then(() => done(null));
    }),
    release,
    [Symbol.dispose]: () => handle.release(),
    promise: (promise?: PromiseConstructor) => new PromiseHandle(handle, promise),
  });
  const handle = guard(wire, borrow, { overrides, inert: INERT }) as unknown as PoolConnection;
  return handle;
}

/** Programs change `connection.config`. A borrower's changes go to a copy that ends with it; those of set-up last. */
class LentSettings {
  readonly #wire: Wire;
  readonly #borrow: Borrow;
  #copy: Settings | undefined;

  constructor(wire: Wire, borrow: Borrow) {
    this.#wire = wire;
    this.#borrow = borrow;
  }

  get config(): Settings {
    const wire = this.#wire;
    const own = wire.config;
    if (this.#copy !== undefined) return this.#copy;
    if (this.#borrow.ended) return (this.#copy = copySettings(own));
    if (this.#borrow.isSetUp) return own;
    this.#borrow.onEnd(() => (wire.config = own));
    return (this.#copy = wire.config = copySettings(own));
  }
}

/** The statements of one borrow: each is announced to the pool, and refused once the borrow is over. */
class Calls {
  readonly #session: Session;
  readonly #borrow: Borrow;

  constructor(session: Session, borrow: Borrow) {
    this.#session = session;
    this.#borrow = borrow;
  }

  query(sql: unknown, values?: unknown, callback?: unknown): Command {
    const { wire } = this.#session;
    const command = isCommand(sql) ? sql : untyped.createQuery(sql, values, callback, wire.config);
    if (this.#borrow.ended) return this.#refuse(command);
    const text = textToJudge(textOf(command), command.values, wire.config.queryFormat, wire);
    if (command.onResult !== undefined) command.onResult = this.answering(command.onResult);
    return this.#send(text, () => wire.query(command));
  }

  execute(sql: unknown, values?: unknown, callback?: unknown): Command {
    const { wire } = this.#session;
    if (typeof values === 'function') return this.execute(sql, undefined, values);
    if (this.#borrow.ended) return this.query('', undefined, callback);
    const done = typeof callback === 'function' ? this.answering(callback as Callback) : undefined;
    return this.#send(textOf(sql), () => wire.execute(sql, values, done));
  }

  prepare(sql: unknown, callback: Callback): Command {
    if (this.#borrow.ended) return this.query('', callback);
    // Only a reset closes a statement that its borrower leaves open.
    this.#borrow.markDirty();
    return this.#session.wire.prepare(
      sql,
      this.answering((error, statement) => {
        if (error) callback(error);
        else
          process.nextTick(callback, null, this.#guardStatement(textOf(sql), statement as PreparedStatement));
      }),
    );
  }

  /** Runs a callback in its caller's context, and only once mysql2 has let go of the command. */
  answering(callback: Callback): Callback {
    const session = this.#session;
    const inContext = inCallerContext(callback);
    return function (this: unknown, error, ...results) {
      if (error) session.reportFailure(error);
      if (error) process.nextTick(() => inContext.call(this, error, ...results));
      else inContext.call(this, error, ...results);
    };
  }

  #guardStatement(text: string, statement: PreparedStatement): PreparedStatement {
    const execute = (values?: unknown, callback?: unknown): Command => {
      if (typeof values === 'function') return execute([], values);
      if (this.#borrow.ended) return this.query('', undefined, callback);
      const done = typeof callback === 'function' ? this.answering(callback as Callback) : undefined;
      return this.#send(text, () => statement.execute(values, done));
    };
    const close = () => (this.#borrow.ended ? undefined : statement.close());
    return guard(statement, this.#borrow, { overrides: { execute, close } });
  }

  #send(text: string, add: () => Command): Command {
    const request = this.#borrow.announce(text);
    const { statement } = request;
    const command = request.inTransaction
      ? this.#session.wire.onlyInTransaction(add, () => this.#borrow.afterRollback(request))
      : add();
    if (!statement.harmless) this.#session.epoch++;
    if (command.onResult === undefined) this.#session.follow(command);
    return command;
  }

  #refuse(command: Command): Command {
    const error = this.#borrow.refusal();
    process.nextTick(() => (command.onResult ? command.onResult(error) : failCommand(command, error)));
    return command;
  }
}

export function textOf(sql: unknown): string {
  const text = typeof sql === 'object' && sql !== null ? (sql as QueryOptions).sql : sql;
  if (typeof text === 'string') return text;
  throw new TypeError('A statement must be a string, or an object with the string in `sql`.');
}
