import { createPool, type PoolOptions } from '@pool/mysql2/compat';
import knex from 'knex';

/** Knex never ends a pool that it was given: call `pool.end()` after `db.destroy()`. */
export function knexOnMysql(options: PoolOptions) {
  const pool = createPool({ ...options, poolOptions: { lazyBorrow: true, ...options.poolOptions } });
  return { pool, db: knex({ client: 'mysql2', connectionPool: pool }) };
}
