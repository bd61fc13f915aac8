import type { Pool, QueryResult } from '@pool/core';
import { times } from './outcome.js';
import type { Rig } from './rig.js';

const TRIES_PER_POOL = 8;
const MOST_POOLS = 40;

export class NoBatchFormed extends Error {}

/**
 * A pool long distrusts a read that was slow once, and on a busy machine any read can be. So a run in
 * which no batch formed starts over with new pools. Any other failure stands.
 */
export async function onFreshPools<T>(rig: Rig, run: (rig: Rig) => Promise<T>): Promise<T> {
  for (let pools = 1; ; pools++) {
    try {
      return await run(rig);
    } catch (error) {
      if (!(error instanceof NoBatchFormed) || pools === MOST_POOLS) throw error;
      await rig.closePools(0);
    }
  }
}

/** Makes the calls wait in the queue together, by holding every connection while they are made. */
export async function queued<T>(pool: Pool, call: () => Promise<T>[]): Promise<T[]> {
  const leases = await Promise.all(times(pool.stats().max, () => pool.acquire()));
  const calls = call();
  for (const lease of leases) lease.release();
  return Promise.all(calls);
}

/** Repeats a scene until at least `size` of its reads left in batches, and gives the result of that run. */
export async function whenBatched<T>(
  pool: Pool,
  size: number,
  scene: () => Promise<T>,
  before?: () => Promise<unknown>,
): Promise<T> {
  for (let tries = 0; tries < TRIES_PER_POOL; tries++) {
    await before?.();
    const { batches, batchedReads } = pool.stats();
    const result = await scene();
    const after = pool.stats();
    if (after.batches > batches && after.batchedReads - batchedReads >= size) return result;
  }
  throw new NoBatchFormed(`no batch of ${size} reads formed`);
}

/** Runs the reads until the pool trusts all of them. */
export async function earnBatching(pool: Pool, reads: (() => Promise<QueryResult>)[]): Promise<void> {
  const twice = [...reads, ...reads];
  await whenBatched(pool, twice.length, () => queued(pool, () => twice.map((read) => read())));
}
