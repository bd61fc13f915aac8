import { PoolError } from '../errors.js';
import type { CallOptions } from '../options.js';
import type { Pool } from '../pool.js';
import { snapshot } from '../session/values.js';
import type { Clock } from '../time/clock.js';
import { Deadline } from '../time/deadline.js';
import { limitsOf, type Limits } from './limits.js';
import type { Roles } from './roles.js';

/** Keeps count of the calls that no pool knows of yet, so that closing does not turn them away. */
export class Calls<H> {
  readonly #roles: Roles<H>;
  readonly #clock: Clock;
  readonly #onDrained: (() => void)[] = [];
  #pending = 0;
  #closing = false;

  constructor(roles: Roles<H>, clock: Clock) {
    this.#roles = roles;
    this.#clock = clock;
  }

  /** The pool that a call for the primary can be handed to at once. */
  readyPrimary(): Pool<H> | undefined {
    const roles = this.#roles;
    return (roles.ambient() ?? (roles.inDoubt || this.#closing ? undefined : roles.primary))?.pool;
  }

  async accept<O extends CallOptions, T>(options: O, work: (limits: Limits<O>) => Promise<T>): Promise<T> {
    if (this.#closing) throw new PoolError('POOL_CLOSED', 'closed.', { pool: this.#roles.primary.pool.name });
    options.signal?.throwIfAborted();
    this.#pending++;
    try {
      return await work(
        limitsOf(
          this.#clock,
          options.settings ? { ...options, settings: snapshot(options.settings) } : options,
        ),
      );
    } finally {
      if (--this.#pending === 0) for (const resolve of this.#onDrained.splice(0)) resolve();
    }
  }

  /** Gives the options with the time that is left. */
  async close(options: { timeoutMs?: number }): Promise<{ timeoutMs?: number }> {
    const limits = limitsOf(this.#clock, options);
    this.#closing = true;
    if (this.#pending === 0) return options;
    let deadline: Deadline | undefined;
    await new Promise<void>((resolve) => {
      this.#onDrained.push(resolve);
      deadline = new Deadline(this.#clock, this.#clock.now() + (options.timeoutMs ?? Infinity), resolve);
    });
    deadline?.cancel();
    return limits();
  }
}
