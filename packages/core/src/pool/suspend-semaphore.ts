import type { Environment } from '../environment.js';
import { WaitQueue } from './wait-queue.js';
import type { Waiter } from './waiter.js';
import type { WaitingLine } from './waiting-line.js';

/** Holds new callers back until `resume`. While the pool runs, it costs one boolean test. */
export class SuspendSemaphore {
  suspended = false;
  readonly held: WaitQueue;
  readonly #env: Environment;
  readonly #line: WaitingLine;

  constructor(env: Environment, line: WaitingLine) {
    this.#env = env;
    this.#line = line;
    this.held = new WaitQueue(env.clock, {
      timeoutMs: () => env.config.suspendTimeoutMs,
      exempts: () => false,
      errors: () => () => this.#refusal(),
    });
  }

  suspend(): void {
    if (!this.#env.config.allowSuspension) {
      throw this.#env.error('POOL_INVALID_OPTION', 'suspend() needs the option "allowSuspension: true".');
    }
    this.suspended = true;
  }

  hold(waiter: Waiter): void {
    this.held.push(waiter);
    if (this.#env.config.suspendTimeoutMs === 0) waiter.interrupt(this.#refusal());
  }

  /** Moves the held callers into the line, where their own clocks start. */
  resume(): void {
    const { clock, counters } = this.#env;
    const now = clock.now();
    this.suspended = false;
    for (let waiter; (waiter = this.held.first);) {
      this.held.remove(waiter);
      counters.waitMs += now - waiter.since.at;
      waiter.since = { at: now };
      this.#line.push(waiter);
    }
  }

  #refusal(): Error {
    const { suspendTimeoutMs } = this.#env.config;
    return this.#env.error('POOL_SUSPENDED', `suspended, and not resumed within ${suspendTimeoutMs} ms.`);
  }
}
