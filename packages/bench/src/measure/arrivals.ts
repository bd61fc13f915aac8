import { setTimeout as sleep } from 'node:timers/promises';

/** Starts calls at a fixed rate, however slowly they are answered, and waits for them all. */
export async function atFixedRate(
  perSecond: number,
  durationMs: number,
  call: (n: number, dueAt: number) => Promise<unknown>,
): Promise<void> {
  const startedAt = performance.now();
  const calls: Promise<unknown>[] = [];
  for (let n = 0; n < (perSecond * durationMs) / 1000; n++) {
    const dueAt = startedAt + (n * 1000) / perSecond;
    while (performance.now() < dueAt) await sleep(1);
    calls.push(call(n, dueAt));
  }
  await Promise.all(calls);
}
