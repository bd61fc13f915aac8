import { assemble, type Layers } from '../assemble.js';
import type { Driver, QueryResult } from '../driver.js';
import { PoolError } from '../errors.js';
import { Pool } from '../pool.js';
import type { Lease, PoolOptions } from '../session/queryable.js';
import { Request } from '../session/request.js';
import { systemClock } from '../time/clock.js';
import { failAtStandstill, failWithNoConnection, stockRules } from './stock-habits.js';

export interface DropInOptions<H> {
  /** The stock pool's options in our terms. Without `acquireTimeoutMs`, only a standstill times out. */
  readonly mapped: PoolOptions<H>;
  /** What the user gave in our own terms. It wins. */
  readonly own: PoolOptions<H> | undefined;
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
  /** Like `pool.query`, batching included, but `native` reaches the driver, whose own result comes back. */
  query(text: string, values: readonly unknown[] | undefined, native: object): Promise<unknown>;
}

/** The pool under a `/compat` facade, with a stock pool's habits where programs rely on them. */
export function createDropIn<C, H>(
  driver: Driver<C, H>,
  given: DropInOptions<H>,
  clock = systemClock,
): DropIn<H> {
  const { mapped, own = {}, toStockError } = given;
  const rowCountOf = given.rowCountOf ?? ((result) => (result as QueryResult).rowCount);
  const layers: Layers = assemble(
    driver,
    mergeOptions(mapped, own),
    clock,
    stockRules({ ...given, rowCountOf }, (code, message) => layers.env.events.warn(code, message)),
  );
  const { calls, connections, context, env } = layers;
  const pool = new Pool<H>(layers);
  // A stock pool's `min` keeps idle connections, but opens none.
  connections.housekeeper.keptIdle = Number(mapped.minIdle ?? 0);
  if (own.acquireTimeoutMs === undefined) failWithNoConnection(connections);
  if ((own.acquireTimeoutMs ?? mapped.acquireTimeoutMs) === undefined) failAtStandstill(env, connections);

  const queueLimit = own.maxWaiting === undefined ? Number(mapped.maxWaiting ?? Infinity) : Infinity;
  /** A stock pool's limit leaves out the callers that wait only for their own connect. */
  const isFull = () => {
    const { bag, gate, lender } = connections;
    return (
      lender.waiting >= queueLimit + (gate.suspended ? 0 : env.config.max - bag.lent) && !calls.ambientFrame()
    );
  };
  const full = () =>
    Promise.reject(env.error('POOL_QUEUE_FULL', `${connections.lender.waiting} callers are waiting.`));
  const rethrow = (error: unknown): never => {
    throw error instanceof PoolError && toStockError !== undefined ? toStockError(error) : error;
  };
  return {
    pool,
    acquire: () => (isFull() ? full() : pool.acquire()).catch(rethrow),
    query: (text, values, native) =>
      (isFull() ? full() : calls.query(new Request(context, text, values?.slice(), native))).catch(rethrow),
  };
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
