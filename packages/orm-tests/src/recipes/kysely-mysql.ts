import { createPool, type PoolOptions } from '@pool/mysql2/compat';
import { Kysely, MysqlDialect } from 'kysely';

export function kyselyOnMysql<Tables>(options: PoolOptions) {
  const pool = createPool({ ...options, poolOptions: { lazyBorrow: true, ...options.poolOptions } });
  return { pool, db: new Kysely<Tables>({ dialect: new MysqlDialect({ pool }) }) };
}
