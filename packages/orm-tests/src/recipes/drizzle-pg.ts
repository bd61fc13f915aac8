import { Pool, type PoolConfig } from '@pool/pg/compat';
import { drizzle } from 'drizzle-orm/node-postgres';

export function drizzleOnPg(config: PoolConfig) {
  const pool = new Pool(config);
  return { pool, db: drizzle({ client: pool }) };
}
