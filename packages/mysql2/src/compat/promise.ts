import mysql from 'mysql2/promise';
import { createPoolPromise as createPool } from './callback-pool.js';

import { createPoolCluster, type PromisePool as OwnPool } from './promise-pool.js';

export type * from 'mysql2/promise';
// By name, because the CommonJS build of `export *` cannot replace a member.
export {
  Charsets,
  CharsetToEncoding,
  clearParserCache,
  Connection,
  createConnection,
  escape,
  escapeId,
  expand,
  format,
  PoolConnection,
  raw,
  setMaxParserCache,
  TypedParameter,
  Types,
} from 'mysql2/promise';
export const { PromiseConnection, PromisePool, PromisePoolConnection } = mysql as Record<string, unknown>;
export type { PoolOptions } from './options.js';
export type Pool = OwnPool;
export { createPool, createPoolCluster };

const replaced = { createPool, createPoolCluster };
const standIn: Omit<typeof mysql, keyof typeof replaced> & typeof replaced = { ...mysql, ...replaced };
export default standIn;
