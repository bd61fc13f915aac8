import { Pool, type PoolConfig } from '@pool/pg/compat';
import connectPgSimple from 'connect-pg-simple';
import session from 'express-session';

const Store = connectPgSimple(session);

/** Call `pool.end()` after `store.close()`. */
export function sessionStoreOnPg(config: PoolConfig) {
  const pool = new Pool(config);
  return { pool, store: new Store({ pool, createTableIfMissing: true }) };
}
