import { createPool } from '@pool/core';
import { mysql2Driver } from '@pool/mysql2';
import { onTestFinished } from 'vitest';

export function openPool(target, options = {}) {
  const pool = createPool(mysql2Driver(target), { max: 1, ...options });
  onTestFinished(() => pool.close({ timeoutMs: 2000 }));
  return pool;
}

export async function first(queryable, text, values?) {
  return (await queryable.query(text, values)).rows[0];
}

export function withParameters(url, parameters) {
  const changed = new URL(url);
  for (const [name, value] of Object.entries(parameters)) changed.searchParams.set(name, String(value));
  return changed.href;
}

/** Repeats a burst of `read` until some of it has gone in a batch. */
export async function untilBatched(core, read) {
  const before = core.stats().batchedReads;
  while (core.stats().batchedReads === before)
    await Promise.all(Array.from({ length: 20 }, (_, at) => read(at)));
}
