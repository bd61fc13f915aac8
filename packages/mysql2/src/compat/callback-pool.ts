import { EventEmitter } from 'node:events';
import { PoolError, type Pool as CorePool } from '@pool/core';
import { deliver, ignore } from '@pool/core/adapter';
import type { Pool as StockPool, PoolConnection } from 'mysql2';
import { createQuery, failCommand, optionsOf, untyped, type Callback, type Command } from '../internals.js';

import { callOptions, FACADE, Facade, type Answer } from './facade.js';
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
    if (command.onResult === undefined) {
      this.emitRows(command);
    } else {
      answer(this[FACADE].run('query', optionsOf(command)), (error, rows, fields) => {
        if (!error) command.emit('fields', fields);
        command.emit('end');
        if (error) command.onResult?.(error);
        else command.onResult?.(null, rows, fields);
      });
    }
    return command;
  }

  execute(sql: unknown, values?: unknown, callback?: Callback): void {
    if (typeof values === 'function') return this.execute(sql, [], values as Callback);
    const warn: Callback = (error) => error && process.emitWarning(error);
    answer(this[FACADE].run('execute', callOptions('execute', sql, values)), callback ?? warn);
  }

  end(callback: (error?: unknown) => void = ignore): void {
    deliver(this.corePool.close(), () => callback(), callback);
  }

  [Symbol.dispose](): void {
    this.end();
  }

  /** A query with no callback reports by events or as a stream, and has a connection until its end. */
  private emitRows(command: Command): void {
    this.getConnection((error, handle) => {
      if (handle === undefined) return failCommand(command, error as Error);
      command.once('end', () => handle.release());
      try {
        handle.query(command as never);
      } catch (thrown) {
        failCommand(command, thrown as Error);
      }
    });
  }
}

function answer(reply: Promise<Answer>, callback: Callback): void {
  deliver(reply, ([rows, fields]) => callback(null, rows, fields), callback);
}

/** mysql2's typings give these methods many overloads, and an `unprepare` that its pool does not have. */
export const Pool = CallbackPool as unknown as new (options: string | PoolOptions) => Pool;

export function createPool(options: string | PoolOptions): Pool {
  return new Pool(options);
}

export function createPoolPromise(options: string | PoolOptions): PromisePool {
  return createPool(options).promise((options as { Promise?: PromiseConstructor }).Promise);
}
