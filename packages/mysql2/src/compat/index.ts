import mysql from 'mysql2';
import { createPool, createPoolPromise, Pool } from './callback-pool.js';

import { createPoolCluster } from './promise-pool.js';

export type * from 'mysql2';
// Taken from the default export, because older versions of mysql2 lack some of these.
export const { authPlugins, Charsets, CharsetToEncoding, clearParserCache, Connection, createConnection } =
  mysql;
export const { createServer, escape, escapeId, expand, format, PoolConnection, raw } = mysql;
export const { setMaxParserCache, TypedParameter, Types } = mysql;
export type Connection = mysql.Connection;
export type PoolConnection = mysql.PoolConnection;
export type TypedParameter = mysql.TypedParameter;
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
