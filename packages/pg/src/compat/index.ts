import pg from 'pg';
import { Pool } from './pool.js';

export * from 'pg';
export type { PoolConfig } from './options.js';
export { Pool };

/** pg-native has a pool of its own, which libraries would switch to unnoticed. */
export const native = null;

export default { ...pg, Pool, native };
