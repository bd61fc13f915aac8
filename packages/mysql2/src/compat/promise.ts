import mysql from 'mysql2/promise';
import { createPool as createCallbackPool } from './callback-pool.js';
import type { PoolOptions } from './options.js';
import { createPoolCluster, type PromisePool } from './promise-pool.js';

export * from 'mysql2/promise';
export type { PoolOptions };
export type Pool = PromisePool;
export { createPoolCluster };

export function createPool(options: string | PoolOptions): Pool {
  return createCallbackPool(options).promise((options as { Promise?: PromiseConstructor }).Promise);
}

const replaced = { createPool, createPoolCluster };
const standIn: Omit<typeof mysql, keyof typeof replaced> & typeof replaced = { ...mysql, ...replaced };
export default standIn;
