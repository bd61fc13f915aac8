import { Pool, type PoolConfig } from '@pool/pg/compat';
import { PrismaPg } from '@prisma/adapter-pg';

/** The adapter goes to `new PrismaClient({ adapter })`, whose `$disconnect()` then ends the pool. */
export function prismaOnPg(config: PoolConfig) {
  const pool = new Pool(config);
  return { pool, adapter: new PrismaPg(pool, { disposeExternalPool: true }) };
}
