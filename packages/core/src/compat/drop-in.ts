import { assemble, type Layers } from '../assemble.js';
import type { Driver, QueryResult } from '../driver.js';
import type { PoolError } from '../errors.js';
import { Pool } from '../pool.js';
import { checkCallOptions } from '../resolve-options.js';
import type { Lease, PoolOptions } from '../session/queryable.js';
import { systemClock } from '../time/clock.js';
import { DropInCalls, type PriorityFunction } from './drop-in-calls.js';
import type { CheckedOut } from './lazy-borrow.js';
import { LazyBorrows } from './lazy-borrows.js';
import { failAtStandstill, failWithNoConnection, stockRules } from './stock-habits.js';

/** A drop-in's `poolOptions`. */
export interface DropInPoolOptions<H> extends PoolOptions<H> {
  /** Gives the priority of each call and borrow. It runs in the caller's async context. */
  priority?: PriorityFunction;
}

export interface DropInOptions<H> {
  /** The stock pool's options in our terms. Without `acquireTimeoutMs`, only a standstill times out. */
  readonly mapped: PoolOptions<H>;
  /** What the user gave in our own terms. It wins. */
  readonly own: DropInPoolOptions<H> | undefined;
  /** How users of this stock pool set up a connection, as a warning should name it. */
  readonly setUpHook: string;
  /** How they keep one connection for several statements, as an error should name it. */
  readonly borrowMethod: string;
  /** Gives the error that the stock pool has for the same case, or the one that it was given. */
  readonly toStockError?: (error: PoolError) => unknown;
  /** For the `query` event, where the driver's own result has no `rowCount`. */
  readonly rowCountOf?: (result: unknown) => number | undefined;
}

export interface DropIn<H> {
  readonly pool: Pool<H>;
  acquire(): Promise<Lease<H>>;
  /** Like `acquire().then(wrap)`, in one promise hop less. */
  checkOut<Client>(wrap: (lease: Lease<H>) => Client): Promise<Client>;
  /** Like `pool.query`, batching included, but `native` reaches the driver, whose own result comes back. */
  query(text: string, values: readonly unknown[] | undefined, native: object): Promise<unknown>;
  /** Takes the `lazyBorrow` option, and gives nothing unless that is on. Call it at most once. */
  lazyBorrows<Client extends CheckedOut>(
    option: unknown,
    wrap: (lease: Lease<H>) => Client,
  ): LazyBorrows<Client> | undefined;
  /** Like `pool.close()`, but lazy clients that were lent before are still served. */
  close(): Promise<void>;
}

/** The pool under a `/compat` facade, with a stock pool's habits where programs rely on them. */
export function createDropIn<C, H>(
  driver: Driver<C, H>,
  given: DropInOptions<H>,
  clock = systemClock,
): DropIn<H> {
  const { mapped, toStockError } = given;
  const { priority, ...own } = given.own ?? {};
  const rowCountOf = given.rowCountOf ?? ((result) => (result as QueryResult).rowCount);
  const layers: Layers = assemble(
    driver,
    mergeOptions(mapped, own),
    clock,
    stockRules({ ...given, rowCountOf }, (code, message) => layers.env.events.warn(code, message)),
  );
  const { connections, context, env } = layers;
  const pool = new Pool<H>(layers);
  // A stock pool's `min` keeps idle connections, but opens none.
  connections.housekeeper.keptIdle = Number(mapped.minIdle ?? 0);
  if (own.acquireTimeoutMs === undefined) failWithNoConnection(env, connections);
  if ((own.acquireTimeoutMs ?? mapped.acquireTimeoutMs) === undefined) failAtStandstill(env, connections);

  const queueLimit = own.maxWaiting === undefined ? Number(mapped.maxWaiting ?? Infinity) : Infinity;
  if (priority !== undefined && typeof priority !== 'function')
    throw env.error('POOL_INVALID_OPTION', `option "priority" must be a function, such as () => 'low'.`);
  const calls = new DropInCalls(layers, { queueLimit, priority, toStockError });
  let lazy: Pick<LazyBorrows<CheckedOut>, 'drained'> | undefined;
  let closed: Promise<void> | undefined;
  return {
    pool,
    acquire: () => calls.checkOut(same) as Promise<Lease<H>>,
    checkOut: <Client>(wrap: (lease: Lease<H>) => Client) => calls.checkOut(wrap as (lease: Lease) => Client),
    query: (text, values, native) => calls.query(text, values, native),
    lazyBorrows<Client extends CheckedOut>(option: unknown, wrap: (lease: Lease<H>) => Client) {
      if (!checkCallOptions('dropIn', { lazyBorrow: option }, pool.name).lazyBorrow) return undefined;
      const parts = { env, calls, connections, syntax: context.dialect.syntax };
      return (lazy = new LazyBorrows(parts, wrap as (lease: Lease) => Client));
    },
    close() {
      calls.ending = true;
      return (closed ??= lazy?.drained()?.then(() => pool.close()) ?? pool.close());
    },
  };
}

function same(lease: Lease): Lease {
  return lease;
}

function mergeOptions<H>(mapped: PoolOptions<H>, own: PoolOptions<H>): PoolOptions<H> {
  const given = Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined));
  const options: PoolOptions<H> = { ...mapped, minIdle: undefined, maxWaiting: Infinity, ...given };
  options.acquireTimeoutMs ??= Infinity;
  if (mapped.onConnect !== undefined && own.onConnect !== undefined) {
    options.onConnect = async (session, info) => {
      await mapped.onConnect?.(session, info);
      await own.onConnect?.(session, info);
    };
  }
  return options;
}
