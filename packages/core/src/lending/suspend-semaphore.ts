import type { Engine } from '../engine.js';
import { WaitQueue } from './wait-queue.js';
import type { Waiter } from './waiter.js';

/** Holds new callers back until `resume`. While the pool runs, it costs one boolean test. */
export class SuspendSemaphore {
  suspended = false;
  readonly held: WaitQueue;
  readonly #engine: Engine;

  constructor(engine: Engine) {
    this.#engine = engine;
    this.held = new WaitQueue(engine.clock, {
      timeoutMs: () => engine.settings.suspendTimeoutMs,
      exempts: () => false,
      errors: () => () => this.#refusal(),
    });
  }

  suspend(): void {
    if (!this.#engine.settings.allowSuspension) {
      throw this.#engine.error('POOL_INVALID_OPTION', 'suspend() needs the option "allowSuspension: true".');
    }
    this.suspended = true;
  }

  hold(waiter: Waiter): void {
    this.held.push(waiter);
    if (this.#engine.settings.suspendTimeoutMs === 0) waiter.interrupt(this.#refusal());
  }

  resume(): void {
    const { clock, counters, lender } = this.#engine;
    const now = clock.now();
    this.suspended = false;
    for (let waiter; (waiter = this.held.first);) {
      this.held.remove(waiter);
      counters.waitMs += now - waiter.since.at;
      waiter.since = { at: now };
      lender.enqueue(waiter);
    }
    lender.supply();
  }

  #refusal(): Error {
    const { suspendTimeoutMs } = this.#engine.settings;
    return this.#engine.error('POOL_SUSPENDED', `suspended, and not resumed within ${suspendTimeoutMs} ms.`);
  }
}
