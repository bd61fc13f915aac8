import { setTimeout as sleep } from 'node:timers/promises';

/** Whether the condition came to hold in time. It is always asked once more after the time is up. */
export async function holdsWithin(ms: number, holds: () => boolean | Promise<boolean>): Promise<boolean> {
  const dueAt = performance.now() + ms;
  for (;;) {
    const isLast = performance.now() >= dueAt;
    if (await holds()) return true;
    if (isLast) return false;
    await sleep(20);
  }
}

export type Ending<T> =
  { state: 'resolved'; value: T } | { state: 'rejected'; error: unknown } | { state: 'pending' };

/** The state of `work` once it settles, or after `ms`. */
export function endingWithin<T>(ms: number, work: Promise<T>): Promise<Ending<T>> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve({ state: 'pending' }), ms);
    void work
      .then(
        (value) => resolve({ state: 'resolved', value }),
        (error: unknown) => resolve({ state: 'rejected', error }),
      )
      .finally(() => clearTimeout(timer));
  });
}
