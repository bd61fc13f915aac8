// Compiled, never run, by types.test.ts.
import callbacks, { createPool, type Pool, type RowDataPacket } from '@pool/mysql2/compat';
import promises, { type Pool as PromisePool } from '@pool/mysql2/compat/promise';
import type * as stock from 'mysql2';
import type * as stockPromise from 'mysql2/promise';

declare const options: stock.PoolOptions;

const pool: Pool = createPool({ ...options, poolOptions: { max: 2 } });
const promisePool: PromisePool = promises.createPool(options);
export const callbackPools: stock.Pool[] = [pool, callbacks.createPool('mysql://')];
export const promisePools: stockPromise.Pool[] = [promisePool, pool.promise()];
export const factories: [typeof stock.createPool, typeof stockPromise.createPool] = [
  createPool,
  promises.createPool,
];
export const rows: Promise<[RowDataPacket[], stock.FieldPacket[]]> = promisePool.execute<RowDataPacket[]>(
  'select ?',
  [1],
);
export const idle: number = promisePool.corePool.stats().idle;
// @ts-expect-error -- an unknown option of the core
createPool({ poolOptions: { maximum: 2 } });
