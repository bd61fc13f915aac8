import { EventEmitter } from 'node:events';
import { PoolError, type Pool as CorePool } from '@pool/core';
import { deliver, ignore } from '@pool/core/adapter';
import type { Pool as StockPool, PoolConnection } from 'mysql2';
import { createQuery, failCommand, optionsOf, untyped, type Callback, type Command } from '../internals.js';
import { BORROWED, type Handle } from '../handle.js';
import { answerCommand, callOptions } from './calls.js';
import { FACADE, Facade } from './facade.js';
import type { PoolConfig, PoolOptions } from './options.js';
import { PromiseFacade, type PromisePool } from './promise-pool.js';

export interface Pool extends StockPool {
  /** The pool underneath, for `stats`, `suspend` and the rest. */
  readonly corePool: CorePool<PoolConnection>;
  promise(promise?: PromiseConstructor): PromisePool;
  /** The second form is the one that Knex's types ask for. */
  end: StockPool['end'] & ((callback?: (error?: Error) => void) => void);
}

class CallbackPool extends EventEmitter {
  declare format: StockPool['format'];
  declare readonly [FACADE]: Facade;

  static {
    // For `instanceof`, and for `escape`, `escapeId` and `format`. The stock constructor never runs.
    Object.setPrototypeOf(this.prototype, untyped.Pool.prototype);
  }

  constructor(options: string | PoolOptions) {
    super();
    if (typeof options === 'object' && (options as { config?: unknown } | null)?.config !== undefined) {
      throw new PoolError(
        'POOL_UNSUPPORTED',
        'new Pool({ config }) is not supported. Use createPool(options).',
      );
    }
    Object.defineProperty(this, FACADE, {
      value: new Facade(this, CallbackPool.prototype, options),
      configurable: true,
    });
  }

  get config(): PoolConfig {
    return this[FACADE].config;
  }

  get corePool(): CorePool<PoolConnection> {
    return this[FACADE].core;
  }

  promise(promise?: PromiseConstructor): PromisePool {
    return new PromiseFacade(this as unknown as Pool, this[FACADE], promise);
  }

  getConnection(callback: (error: Error | null, connection?: PoolConnection) => void): void {
    if (typeof callback !== 'function')
      throw new TypeError('getConnection takes a callback. For promises, use pool.promise().');
    deliver(this[FACADE].borrow(), (handle) => callback(null, handle), callback);
  }

  releaseConnection(connection: { release(): void }): void {
    connection.release();
  }

  query(sql: unknown, values?: unknown, callback?: unknown): Command {
    const command = createQuery(sql, values, callback, this.config.connectionConfig);
    if (command.onResult === undefined) this.emitRows(command);
    else answerCommand(command, this[FACADE].run('query', optionsOf(command)));
    return command;
  }

  execute(sql: unknown, values?: unknown, callback?: Callback): void {
    if (typeof values === 'function') return this.execute(sql, [], values as Callback);
    const done: Callback = callback ?? ((error) => error && process.emitWarning(error));
    const reply = this[FACADE].run('execute', callOptions('execute', sql, values));
    deliver(reply, ([rows, fields]) => done(null, rows, fields), done);
  }

  end(callback: (error?: unknown) => void = ignore): void {
    deliver(this[FACADE].end(), () => callback(), callback);
  }

  [Symbol.dispose](): void {
    this.end();
  }

  /** A query with no callback reports by events or as a stream, and has a connection until its end. */
  private emitRows(command: Command): void {
    const fail = (error: unknown) => failCommand(command, error as Error);
    const send = (handle: PoolConnection) => {
      // During the event the command still counts as running, which would cost the connection.
      command.once('end', () => process.nextTick(() => handle.release()));
      try {
        (handle as Partial<Handle>)[BORROWED]?.borrow.limitToOneStatement();
        handle.query(command as never);
      } catch (error) {
        fail(error);
      }
    };
    if (!this[FACADE].isReplaced('getConnection')) deliver(this[FACADE].borrowNow(), send, fail);
    else this.getConnection((error, handle) => (handle ? send(handle) : fail(error)));
  }
}

/** mysql2's typings give these methods many overloads, and an `unprepare` that its pool does not have. */
export const Pool = CallbackPool as unknown as new (options: string | PoolOptions) => Pool;

export function createPool(options: string | PoolOptions): Pool {
  return new Pool(options);
}

export function createPoolPromise(options: string | PoolOptions): PromisePool {
  return createPool(options).promise((options as { Promise?: PromiseConstructor }).Promise);
}
