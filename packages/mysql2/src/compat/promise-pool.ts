import { PoolError, type Pool as CorePool } from '@pool/core';
import type { Pool as CallbackPool, PoolConnection as CallbackConnection } from 'mysql2';
import type { Pool as StockPool, PoolConnection } from 'mysql2/promise';

import { PromisePool as StockPromisePool } from '../internals.js';
import { PromiseHandle, refuseCallback } from '../promise-handle.js';
import type { NativeCall } from '../query.js';
import { callOptions } from './calls.js';
import { FACADE, type Facade } from './facade.js';

export interface PromisePool extends StockPool {
  /** The pool underneath, for `stats`, `suspend` and the rest. */
  readonly corePool: CorePool<CallbackConnection>;
}

type Run = (sql: unknown, values: unknown) => Promise<never>;

/** mysql2's promise pool, without its detour through callbacks and its stack trace for every call. */
export class PromiseFacade extends StockPromisePool implements PromisePool {
  declare readonly [FACADE]: Facade;
  declare readonly Promise: PromiseConstructor;

  constructor(pool: CallbackPool, facade: Facade, promise: PromiseConstructor = Promise) {
    super(pool, promise);
    Object.defineProperty(this, FACADE, { value: facade, configurable: true });
  }

  get corePool(): CorePool<CallbackConnection> {
    return this[FACADE].core;
  }

  override getConnection(): Promise<PoolConnection> {
    if (this[FACADE].isReplaced('getConnection')) return super.getConnection();
    return this.Promise.resolve(
      this[FACADE].borrow().then((handle) => new PromiseHandle(handle, this.Promise)),
    );
  }

  override query(sql: unknown, values?: unknown): Promise<never> {
    return this.run('query', sql, values);
  }

  override execute(sql: unknown, values?: unknown): Promise<never> {
    return this.run('execute', sql, values || []);
  }

  private run(method: NativeCall['method'], sql: unknown, values: unknown): Promise<never> {
    if (this[FACADE].isReplaced(method)) return (super[method] as Run).call(this, sql, values);
    refuseCallback(values);
    return this.Promise.resolve(this[FACADE].run(method, callOptions(method, sql, values))) as Promise<never>;
  }
}

/** A cluster builds stock pools inside, so passing it through would bypass this pool unnoticed. */
export function createPoolCluster(): never {
  const message =
    'createPoolCluster is not supported. Make one pool for each role, or use failover() of @pool/core.';
  throw new PoolError('POOL_UNSUPPORTED', message);
}
