import mysql from 'mysql2/promise';
import { createPoolPromise as createPool } from './callback-pool.js';

import { createPoolCluster, type PromisePool as OwnPool } from './promise-pool.js';

export type * from 'mysql2/promise';
// Taken from the default export, because older versions of mysql2 lack some of these.
export const { Charsets, CharsetToEncoding, clearParserCache, Connection, createConnection, escape } = mysql;
export const { escapeId, expand, format, PoolConnection, raw, setMaxParserCache, TypedParameter, Types } =
  mysql;
export type Connection = mysql.Connection;
export type PoolConnection = mysql.PoolConnection;
export type TypedParameter = mysql.TypedParameter;
export const { PromiseConnection, PromisePool, PromisePoolConnection } = mysql as Record<string, unknown>;
export type { PoolOptions } from './options.js';
export type Pool = OwnPool;
export { createPool, createPoolCluster };

const replaced = { createPool, createPoolCluster };
const standIn: Omit<typeof mysql, keyof typeof replaced> & typeof replaced = { ...mysql, ...replaced };
export default standIn;
