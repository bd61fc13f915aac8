import type { QueryResult } from '../driver.js';
import { PoolError } from '../errors.js';
import type { CallOptions } from '../options.js';
import { LAYERS, type Pool } from '../pool.js';
import { checkCallOptions } from '../resolve-options.js';
import type { QueryMethods } from '../session/queryable.js';
import { parseRequest } from '../session/request.js';
import { snapshot } from '../session/values.js';

const CATCH_UP_MS = 50;

/** A pool, or a drop-in pool from a `/compat` entry. */
type PoolOrDropIn<H> = Pool<H> | { readonly corePool: Pool<H> };

export interface ClusterOptions<H = unknown> {
  primary: PoolOrDropIn<H>;
  replicas: readonly PoolOrDropIn<H>[];
  /** How long a read waits for a replica to catch up before the primary answers. Default 50. */
  catchUpMs?: number | string;
  /** Appears in metrics. Default: the primary's name. */
  name?: string;
}

export function checkClusterOptions<H>(options: ClusterOptions<H> | undefined) {
  const { primary: givenPrimary, replicas: givenReplicas, ...rest } = options ?? {};
  const primary = poolOf(givenPrimary, '"primary"');
  if (!Array.isArray(givenReplicas))
    throw invalid('"replicas" must be an array of pools, which may be empty.');
  const replicas = givenReplicas.map((given: PoolOrDropIn<H>) => poolOf(given, 'each of "replicas"'));
  if (new Set([primary, ...replicas]).size <= replicas.length) throw invalid('a pool is given twice.');
  if (replicas.some(({ driverName }) => driverName !== primary.driverName)) {
    throw invalid(`every replica must use the primary's driver, ${primary.driverName}.`);
  }
  const { name = primary.name, catchUpMs = CATCH_UP_MS } = checkCallOptions<{
    name?: string;
    catchUpMs?: unknown;
  }>('cluster', rest);
  return { name, primary, replicas, catchUpMs: Number(catchUpMs) };
}

function poolOf<H>(given: PoolOrDropIn<H> | undefined, what: string): Pool<H> {
  const pool = ((given as { corePool?: unknown } | undefined)?.corePool ?? given) as
    Partial<Pool<H>> | undefined;
  if (typeof pool?.[LAYERS] === 'function') return pool as Pool<H>;
  throw invalid(`${what} must be a pool from createPool, or a drop-in pool from a /compat entry.`);
}

function invalid(problem: string): PoolError {
  return new PoolError('POOL_INVALID_OPTION', `createCluster: ${problem}`);
}

export interface QueryCall {
  /** Not checked yet. */
  readonly options: CallOptions | undefined;
  readonly run: (on: QueryMethods, options: CallOptions | undefined) => Promise<QueryResult>;
}

/** Reads the arguments of `query` now, for a statement that is sent later. */
export function readQuery(pool: Pool, query: unknown, second: unknown, third: unknown): QueryCall {
  const isTemplate = typeof query !== 'string' && !Array.isArray(second) && third === undefined;
  const { statement, values } = parseRequest(
    pool[LAYERS]().context,
    query,
    isTemplate ? undefined : second,
    undefined,
  );
  const copies = values?.map((value) => snapshot(value));
  return {
    options: (isTemplate ? second : third) as CallOptions | undefined,
    run: (on, options) => on.query(statement.text, copies, options),
  };
}
