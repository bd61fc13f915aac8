import type { Engine } from '../engine.js';
import { ignore } from '../errors.js';
import type { EvictReason } from '../events.js';
import type { Entry } from '../lending/entry.js';
import { detached } from '../time/context.js';
import { bounded } from '../time/deadline.js';

/** The reasons for which a connection is healthy and at rest, and can say goodbye. */
const ORDERLY = new Set<EvictReason>([
  'lifetime',
  'idle',
  'surplus',
  'soft-evict',
  'requested',
  'read-only',
  'pool-closed',
]);
/** A goodbye that hangs must not keep a slot from waiting callers for long. */
const HURRIED_CLOSE_MS = 500;

/** Closes connections, each for a reason. A slot stays taken until its close ends or is given up. */
export class Closer {
  readonly #engine: Engine;
  readonly #closing = new Map<
    Entry,
    { controller: AbortController; startedAwakeMs: number; orderly: boolean }
  >();

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  get closing(): number {
    return this.#closing.size;
  }

  close(entry: Entry, reason: EvictReason, error?: unknown): void {
    if (entry.isClosed()) return;
    const { bag, checker, clock, counters, driver, events, pulse, settings } = this.#engine;
    const working = reason !== 'lost' && entry.session?.isWorking() === true;
    checker.forget(entry);
    bag.remove(entry);
    entry.evictReason = reason;
    entry.failure ??= error;
    counters.evicted++;
    events.emit('evict', { connectionId: entry.id, reason, ageMs: clock.now() - entry.bornAt || 0, error });

    const orderly = ORDERLY.has(reason);
    const controller = new AbortController();
    this.#closing.set(entry, { controller, startedAwakeMs: pulse.awakeMs, orderly });
    const goodbye = async () => {
      // A server does not notice a closed socket while it runs a statement.
      if (working) this.cancel(entry).catch(ignore);
      if (orderly || driver.destroy === undefined) await driver.close(entry.connection);
      else driver.destroy(entry.connection);
    };
    detached(() => {
      bounded(clock, settings.validationTimeoutMs, 'the close', goodbye, controller)
        .catch(() => driver.destroy?.(entry.connection))
        .catch(ignore)
        .finally(() => this.#closed(entry));
    });
  }

  cancel(entry: Entry): Promise<void> {
    const { clock, driver, settings } = this.#engine;
    return detached(() =>
      bounded(clock, settings.validationTimeoutMs, 'the cancel', async (signal) => {
        if (driver.cancel === undefined)
          throw this.#engine.error('POOL_UNSUPPORTED', 'the driver cannot cancel.');
        await driver.cancel(entry.connection, signal);
      }),
    );
  }

  review(): void {
    const { connector, driver, pulse } = this.#engine;
    if (connector.unserved === 0) return;
    for (const { controller, startedAwakeMs, orderly } of this.#closing.values()) {
      // Without `destroy`, giving up on a healthy connection would really exceed `max`.
      const expendable = !orderly || driver.destroy !== undefined;
      if (expendable && pulse.awakeMs - startedAwakeMs >= HURRIED_CLOSE_MS) controller.abort();
    }
  }

  giveUpAll(): void {
    for (const { controller } of this.#closing.values()) controller.abort();
  }

  #closed(entry: Entry): void {
    const { lender, shutdown } = this.#engine;
    this.#closing.delete(entry);
    lender.supply();
    shutdown.review();
  }
}
