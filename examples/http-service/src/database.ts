import { setTimeout as sleep } from 'node:timers/promises';
import { createPool } from '@pool/core';
import { pgDriver } from '@pool/pg';

let url = process.env.DATABASE_URL ?? '';

// The function runs before every connect, so new connections follow `url`.
export const pool = createPool(
  pgDriver(() => url),
  { name: 'notes', minIdle: 2, allowSuspension: true, suspendTimeoutMs: 20_000 },
);

/** Holds new callers, and resolves once no earlier one can still write to the old server. */
export async function suspend(): Promise<void> {
  pool.suspend();
  const deadline = AbortSignal.timeout(10_000);
  for (let now = pool.stats(); now.idle < now.total + now.connecting; now = pool.stats()) {
    if (deadline.aborted) throw new Error('Suspended, but connections are still in use after 10 s');
    await sleep(10);
  }
}

/** Moves to another server. A URL that does not work changes nothing. */
export async function switchTo(newUrl: string): Promise<void> {
  await using trial = createPool(pgDriver(newUrl));
  await trial.ready();
  url = newUrl;
  pool.softEvict();
}
