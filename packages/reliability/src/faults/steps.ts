import { setTimeout as sleep } from 'node:timers/promises';
import { endingWithin } from '../waiting.js';
import type { Subject } from './contestants.js';

export const PING = 'select 1 as n';

export function check(holds: boolean, otherwise: string): asserts holds {
  if (!holds) throw new Error(otherwise);
}

export const times = <T>(count: number, make: () => T): T[] => Array.from({ length: count }, make);

/** For a step that a pool may refuse. */
export async function tolerated(step: () => unknown): Promise<boolean> {
  try {
    await step();
    return true;
  } catch {
    return false;
  }
}

export async function succeedsWithin<T>(ms: number, work: Promise<T>): Promise<T> {
  const ending = await endingWithin(ms, work);
  if (ending.state === 'rejected') throw ending.error;
  check(ending.state === 'resolved', `no answer within ${ms} ms`);
  return ending.value;
}

export async function failsWithin(ms: number, work: Promise<unknown>): Promise<unknown> {
  const ending = await endingWithin(ms, work);
  check(ending.state !== 'resolved', 'the call succeeded');
  check(ending.state === 'rejected', `no error within ${ms} ms`);
  return ending.error;
}

/** Runs statements on one borrowed connection, and releases it. */
export async function borrowFor(pool: Subject, ...statements: string[]): Promise<void> {
  const borrowed = await pool.acquire();
  for (const statement of statements) await borrowed.query(statement);
  await borrowed.release();
}

/** Leaves the pool with ten idle connections. */
export async function fill(pool: Subject): Promise<void> {
  const all = await Promise.all(times(10, () => pool.acquire()));
  await Promise.all(all.map((borrowed) => borrowed.query(PING)));
  await Promise.all(all.map((borrowed) => borrowed.release()));
}

/** Callers that repeat a statement until the process ends, with a pause of 50 ms after each answer. */
export function startCallers(count: number, call: () => Promise<unknown>) {
  const last = { succeededAt: -Infinity, failedAt: -Infinity };
  void times(count, async () => {
    for (;;) {
      last[(await tolerated(call)) ? 'succeededAt' : 'failedAt'] = performance.now();
      await sleep(50);
    }
  });
  return last;
}
