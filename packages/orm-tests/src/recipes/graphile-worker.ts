import { Pool, type PoolConfig } from '@pool/pg/compat';
import { run, type RunnerOptions } from 'graphile-worker';

/** Call `pool.end()` after `runner.stop()`. */
export async function graphileWorkerOnPg(config: PoolConfig, options: RunnerOptions) {
  const pool = new Pool(config);
  // graphile-worker warns about a pool that lacks either listener.
  pool.on('error', console.error).on('connect', (client) => client.on('error', console.error));
  return { pool, runner: await run({ ...options, pgPool: pool }) };
}
