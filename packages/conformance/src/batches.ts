import assert from 'node:assert/strict';
import type { Pool, QueryResult } from '@pool/core';
import { times } from './outcome.js';

/** A read must run quickly many times to be batched again after one slow run, which a busy machine causes. */
const MOST_TRIES = 400;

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
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    await before?.();
    const { batches, batchedReads } = pool.stats();
    const result = await scene();
    const after = pool.stats();
    if (after.batches > batches && after.batchedReads - batchedReads >= size) return result;
  }
  assert.fail(`no batch of ${size} reads formed`);
}

/** Runs the reads until the pool trusts all of them. */
export async function earnBatching(pool: Pool, reads: (() => Promise<QueryResult>)[]): Promise<void> {
  const twice = [...reads, ...reads];
  await whenBatched(pool, twice.length, () => queued(pool, () => twice.map((read) => read())));
}
