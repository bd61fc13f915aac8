import { Pool, type PoolConfig } from '@pool/pg/compat';
import { Kysely, PostgresDialect } from 'kysely';
import Cursor from 'pg-cursor';

export function kyselyOnPg<Tables>(config: PoolConfig) {
  const pool = new Pool({ ...config, poolOptions: { lazyBorrow: true, ...config.poolOptions } });
  return { pool, db: new Kysely<Tables>({ dialect: new PostgresDialect({ pool, cursor: Cursor }) }) };
}
