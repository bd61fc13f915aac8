import { createPool, type PoolOptions } from '@pool/mysql2/compat/promise';
import { drizzle } from 'drizzle-orm/mysql2';

export function drizzleOnMysql(options: PoolOptions) {
  const pool = createPool(options);
  return { pool, db: drizzle({ client: pool }) };
}
