import mysql from 'mysql2';
import { createPool, createPoolPromise, Pool } from './callback-pool.js';

import { createPoolCluster } from './promise-pool.js';

export type * from 'mysql2';
// By name, because the CommonJS build of `export *` cannot replace a member.
export {
  authPlugins,
  createServer,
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
} from 'mysql2';
export type ConnectionConfig = mysql.ConnectionConfig;
export const { connect, ConnectionConfig, createConnectionPromise, createQuery } = mysql as Record<
  string,
  unknown
>;
export type { PoolOptions } from './options.js';
export type PoolCluster = mysql.PoolCluster;
export const PoolCluster = createPoolCluster;
export {
  createPool,
  createPoolCluster,
  createPoolCluster as createPoolClusterPromise,
  createPoolPromise,
  Pool,
};

const replaced = {
  createPool,
  createPoolCluster,
  createPoolClusterPromise: createPoolCluster,
  createPoolPromise,
  Pool,
  PoolCluster,
};
const standIn: Omit<typeof mysql, keyof typeof replaced> & typeof replaced = { ...mysql, ...replaced };
export default standIn;
