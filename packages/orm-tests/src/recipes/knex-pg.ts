import { Pool, type PoolConfig } from '@pool/pg/compat';
import knex from 'knex';

/** Knex never ends a pool that it was given: call `pool.end()` after `db.destroy()`. */
export function knexOnPg(config: PoolConfig) {
  const pool = new Pool({ ...config, poolOptions: { lazyBorrow: true, ...config.poolOptions } });
  return { pool, db: knex({ client: 'pg', connectionPool: pool }) };
}
