import { createPool } from '@pool/core';
import { pgDriver } from '@pool/pg';
import { onTestFinished } from 'vitest';

/** A pool that closes with the test. */
export function open(target, options = {}) {
  const driver = typeof target?.connect === 'function' ? target : pgDriver(target);
  const pool = createPool(driver, options);
  onTestFinished(() => pool.close({ timeoutMs: 2000 }));
  return pool;
}

export async function value(queryable, text, values?) {
  const { rows } = await queryable.query(text, values);
  return Object.values(rows[0])[0];
}

/** Runs a statement often enough for the pool to prepare it. */
export async function warm(pool, text, values?, runs = 12) {
  for (let run = 0; run < runs; run++)
    await pool.query(text, typeof values === 'function' ? values(run) : values);
}

/** Sends many calls at once, again and again, until some have left in a batch. Gives the last outcomes. */
export async function inBatches(pool, count, call) {
  const before = pool.stats().batches;
  let outcomes;
  for (let round = 0; round < 3 || pool.stats().batches === before; round++) {
    if (round > 200) throw new Error('Nothing was batched');
    outcomes = await Promise.all(Array.from({ length: count }, (_, at) => call(at)));
  }
  return outcomes;
}

/** Needs a pool of one connection. */
export async function isPrepared(pool, text) {
  return (
    (await value(pool, 'select count(*)::int from pg_prepared_statements where statement = $1', [text])) > 0
  );
}

export function withParameters(url, parameters) {
  const changed = new URL(url);
  for (const [key, text] of Object.entries(parameters)) changed.searchParams.set(key, String(text));
  return changed.href;
}
