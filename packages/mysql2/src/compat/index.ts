import mysql from 'mysql2';
import { createPool, Pool } from './callback-pool.js';
import { createPool as createPoolPromise } from './promise.js';
import { createPoolCluster } from './promise-pool.js';

export * from 'mysql2';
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
