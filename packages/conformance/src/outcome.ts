import assert from 'node:assert/strict';
import { setTimeout as pause } from 'node:timers/promises';
import { inspect } from 'node:util';

export type Outcome<T = unknown> = { ok: true; value: T } | { ok: false; error: unknown };

/** Never rejects, so it can be left alone and awaited later. */
export async function outcome<T>(work: Promise<T> | (() => Promise<T> | T)): Promise<Outcome<T>> {
  try {
    return { ok: true, value: await (typeof work === 'function' ? work() : work) };
  } catch (error) {
    return { ok: false, error };
  }
}

export function codeOf(error: unknown): unknown {
  return (error as { code?: unknown } | null | undefined)?.code;
}

export function valueOf<T>(result: Outcome<T>, what: string): T {
  if (!result.ok) assert.fail(`${what} failed: ${inspect(result.error)}`);
  return result.value;
}

export function errorOf(result: Outcome, what: string, code?: string): unknown {
  if (result.ok) assert.fail(`${what} succeeded, and should have failed`);
  if (code !== undefined && codeOf(result.error) !== code)
    assert.fail(`${what} should have failed with ${code}, not ${inspect(result.error)}`);
  return result.error;
}

/** Asserts that a call goes on waiting, which also gives its statement time to reach the server. */
export async function staysPending(pending: Promise<Outcome>, what: string, ms = 100): Promise<void> {
  const early = await Promise.race([pending, pause(ms)]);
  if (early !== undefined) assert.fail(`${what} should still be waiting, but gave ${inspect(early)}`);
}

export function times<T>(count: number, make: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(index));
}
