import { setTimeout as sleep } from 'node:timers/promises';
import type { Driver } from '@pool/core';

export type ResetFault = 'fails' | 'late' | 'hangs';

const LATE_MS = 200;

/** Stands between the pool and a driver, and spoils a few resets on request. */
export class ResetFaults {
  #fault: ResetFault = 'fails';
  #left = 0;

  /** Gives a function that tells whether they have all been met. */
  spoilNext(count: number, fault: ResetFault): () => boolean {
    this.#left = count;
    this.#fault = fault;
    return () => this.#left === 0;
  }

  around(driver: Driver<unknown>): Driver<unknown> {
    const { session } = driver;
    if (session === undefined) return driver;
    return {
      ...driver,
      session: {
        ...session,
        resetInBackground: (connection) =>
          this.#left === 0 && (session.resetInBackground?.(connection) ?? false),
        reset: async (connection) => {
          if (this.#left > 0) await this.#spoil();
          return session.reset(connection);
        },
      },
    };
  }

  #spoil(): Promise<void> {
    this.#left--;
    if (this.#fault === 'fails') return Promise.reject(new Error('The soak made this reset fail.'));
    return this.#fault === 'late' ? sleep(LATE_MS) : new Promise(() => undefined);
  }
}
