import type { Environment } from '../environment.js';
import { ignore } from '../errors.js';
import type { EvictReason } from '../events.js';
import { detached } from '../time/context.js';
import { bounded } from '../time/deadline.js';
import type { Bag } from './bag.js';
import type { Entry } from './entry.js';
import type { Heartbeat } from './heartbeat.js';

/** The reasons for which a connection is healthy, and can say goodbye if it is at rest. */
const ORDERLY = new Set<EvictReason>([
  'lifetime',
  'idle',
  'surplus',
  'soft-evict',
  'requested',
  'read-only',
  'budget',
  'replaced',
  'pool-closed',
]);
/** A goodbye that hangs must not keep a slot from waiting callers for long. */
const HURRIED_CLOSE_MS = 500;

export interface CloseListener {
  closing(entry: Entry): void;
  /** The slot is free. */
  closed(entry: Entry): void;
}

/** Closes connections, each for a reason. A slot stays taken until its close ends or is given up. */
export class Closer {
  readonly #env: Environment;
  readonly #bag: Bag;
  readonly #heartbeat: Heartbeat;
  readonly #listener: CloseListener;
  readonly #closing = new Map<
    Entry,
    { controller: AbortController; startedAwakeMs: number; orderly: boolean }
  >();

  constructor(env: Environment, bag: Bag, heartbeat: Heartbeat, listener: CloseListener) {
    this.#env = env;
    this.#bag = bag;
    this.#heartbeat = heartbeat;
    this.#listener = listener;
  }

  get closing(): number {
    return this.#closing.size;
  }

  close(entry: Entry, reason: EvictReason, error?: unknown): void {
    if (entry.isClosed()) return;
    const { clock, config, counters, driver, events } = this.#env;
    const cancels = reason !== 'lost' && reason !== 'silent' && entry.session.needsCancel();
    const orderly = ORDERLY.has(reason) && !cancels && !entry.session.awaitsReply();
    this.#bag.remove(entry);
    entry.condemn(reason, error);
    this.#listener.closing(entry);
    counters.evicted++;
    events.emit('evict', { connectionId: entry.id, reason, ageMs: clock.now() - entry.bornAt || 0, error });

    const controller = new AbortController();
    this.#closing.set(entry, { controller, startedAwakeMs: this.#heartbeat.awakeMs, orderly });
    const goodbye = async () => {
      // A server does not notice a closed socket while it runs a statement.
      if (cancels) this.cancel(entry).catch(ignore);
      if (orderly || driver.link === undefined) await driver.close(entry.connection);
      else driver.link.destroy(entry.connection);
    };
    detached(() => {
      bounded(clock, config.validationTimeoutMs, 'the close', goodbye, controller)
        .catch(() => driver.link?.destroy(entry.connection))
        .catch(ignore)
        .finally(() => {
          this.#closing.delete(entry);
          this.#listener.closed(entry);
        });
    });
  }

  /** Asks the server to stop what runs on a connection. */
  cancel(entry: Entry): Promise<void> {
    const { clock, config, driver } = this.#env;
    return detached(() =>
      bounded(clock, config.validationTimeoutMs, 'the cancel', async (signal) => {
        if (driver.queries?.cancel === undefined) throw this.#env.unsupported('queries.cancel');
        await driver.queries.cancel(entry.connection, signal);
      }),
    );
  }

  /** Gives up on goodbyes that hang, because somebody is waiting for their slots. */
  hurry(): void {
    for (const { controller, startedAwakeMs, orderly } of this.#closing.values()) {
      // Without a way to drop the link, giving up on a healthy connection would really exceed `max`.
      const expendable = !orderly || this.#env.driver.link !== undefined;
      if (expendable && this.#heartbeat.awakeMs - startedAwakeMs >= HURRIED_CLOSE_MS) controller.abort();
    }
  }

  giveUpAll(): void {
    for (const { controller } of this.#closing.values()) controller.abort();
  }
}
