import type { Environment } from '../environment.js';
import type { EvictReason } from '../events.js';
import type { Bag } from './bag.js';
import type { Closer } from './closer.js';
import type { Entry } from './entry.js';

/** Decides what a failure means: for its connection, and for the others. */
export class Faults {
  readonly #env: Environment;
  readonly #bag: Bag;
  readonly #closer: Closer;

  constructor(env: Environment, bag: Bag, closer: Closer) {
    this.#env = env;
    this.#bag = bag;
    this.#closer = closer;
  }

  watch(entry: Entry): void {
    this.#env.driver.link?.watch?.(entry.connection, {
      lost: (error) => this.lost(entry, error),
      failed: (error) => entry.session.statementFailed(error),
      resetFailed: (error) => this.#closer.close(entry, 'reset-failed', error),
      retire: () => this.retire(entry, 'requested'),
    });
  }

  /** Frees the slot at once, even under a lease: its holder may never come back to it. */
  lost(entry: Entry, error: unknown, reason: 'lost' | 'silent' = 'lost'): void {
    if (entry.isClosed()) return;
    this.#closer.close(entry, reason, error);
    this.#suspectAll();
  }

  /** Has the connection closed at its release, if the error is fatal to it. */
  statementFailed(entry: Entry, error: unknown): void {
    const lost = this.#env.driver.errors?.classify(error) === 'lost';
    if (entry.isClosed() || !(this.#userSaysFatal(error) ?? lost)) return;
    entry.condemn(lost ? 'lost' : 'fatal-error', error);
    if (lost) this.#suspectAll();
  }

  isLost(entry: Entry, error: unknown): boolean {
    const { errors, status } = this.#env.driver;
    return (
      entry.isClosed() || errors?.classify(error) === 'lost' || status?.read(entry.connection) === 'dead'
    );
  }

  /** Closes a connection now if it is idle, and otherwise when it comes free. */
  retire(entry: Entry, reason: EvictReason): void {
    entry.retire(reason);
    if (entry.state === 'idle') this.#closer.close(entry, reason);
  }

  #suspectAll(): void {
    for (const entry of this.#bag.entries) entry.suspect();
  }

  #userSaysFatal(error: unknown): boolean | undefined {
    try {
      return this.#env.config.isFatal?.(error);
    } catch (hookError) {
      this.#env.events.hookFailed('isFatal', hookError);
      return undefined;
    }
  }
}
