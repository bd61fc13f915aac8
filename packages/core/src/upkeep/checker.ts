import type { Engine } from '../engine.js';
import type { EvictReason } from '../events.js';
import type { Entry } from '../lending/entry.js';
import { detached } from '../time/context.js';
import { Deadline, driverTimeout } from '../time/deadline.js';

/** With callers waiting, a check is doubted after this long, and given up after that long. */
const DOUBT_AFTER_MS = 200;
const GIVE_UP_AFTER_MS = 1000;
/** Both come sooner for a caller with a short timeout, but no caller may cost a healthy connection. */
const SHORTEST_PATIENCE_MS = 300;

type Purpose = 'probe' | 'reset';

interface Check {
  readonly purpose: Purpose;
  readonly controller: AbortController;
  readonly deadline: Deadline;
  readonly startedAwakeMs: number;
  doubted: boolean;
}

const FAILED: Record<Purpose, EvictReason> = { probe: 'probe-failed', reset: 'reset-failed' };

/** Runs probes and resets, after which an entry is offered again, and stops relying on those that hang. */
export class Checker {
  /** Checks that are expected to yield a connection soon. */
  promising = 0;
  lastFailure: unknown = undefined;
  readonly #engine: Engine;
  readonly #checks = new Map<Entry, Check>();

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  get size(): number {
    return this.#checks.size;
  }

  probe(entry: Entry): void {
    const { bag, driver } = this.#engine;
    bag.reserve(entry);
    this.run(entry, 'probe', async (controller) => driver.validate(entry.connection, controller.signal));
  }

  /** `work` gets the controller and not its signal, which is slow to make and often not needed. */
  run(entry: Entry, purpose: Purpose, work: (controller: AbortController) => Promise<void>): void {
    const { clock, lender, pulse, settings } = this.#engine;
    const timeoutMs = settings.validationTimeoutMs;
    const check: Check = {
      purpose,
      controller: new AbortController(),
      deadline: new Deadline(clock, clock.now() + timeoutMs, () => this.#giveUp(entry, check, timeoutMs)),
      startedAwakeMs: pulse.awakeMs,
      doubted: false,
    };
    this.#checks.set(entry, check);
    this.promising++;
    detached(() => {
      work(check.controller).then(
        () => {
          if (!this.forget(entry)) return;
          this.lastFailure = undefined;
          lender.offer(entry, clock.now(), true);
        },
        (error: unknown) => this.#fail(entry, check, error),
      );
    });
  }

  /** Returns whether the entry was being checked. */
  forget(entry: Entry): boolean {
    const check = this.#checks.get(entry);
    if (check === undefined) return false;
    check.deadline.cancel();
    if (!check.doubted) this.promising--;
    return this.#checks.delete(entry);
  }

  /** Does not let waiters sit out `validationTimeoutMs` on sockets that were silently dropped. */
  review(): void {
    const { closer, connector, lender, pulse, settings } = this.#engine;
    const waiter = lender.queue.first;
    if (waiter === undefined) return;
    const allowedMs = Math.max(waiter.options?.timeoutMs ?? settings.acquireTimeoutMs, SHORTEST_PATIENCE_MS);
    const doubtMs = Math.min(Math.max(DOUBT_AFTER_MS, connector.connectMs), allowedMs / 4);
    const giveUpMs = Math.min(Math.max(GIVE_UP_AFTER_MS, 3 * connector.connectMs), allowedMs / 2);

    for (const [entry, check] of this.#checks) {
      const ageMs = pulse.awakeMs - check.startedAwakeMs;
      if (!check.doubted && ageMs >= doubtMs) {
        check.doubted = true;
        this.promising--;
        this.#probeIdlePeers();
        lender.supply();
      }
      const slotsInSight = connector.freeSlots + connector.opening + closer.closing;
      if (check.doubted && ageMs >= giveUpMs && slotsInSight < lender.queue.size)
        this.#giveUp(entry, check, ageMs);
    }
  }

  #giveUp(entry: Entry, check: Check, afterMs: number): void {
    const error = driverTimeout(`the ${check.purpose}`, afterMs);
    this.#fail(entry, check, error);
    check.controller.abort(error);
  }

  #fail(entry: Entry, check: Check, error: unknown): void {
    if (this.#checks.get(entry) !== check) return;
    this.lastFailure = error;
    this.#engine.closer.close(entry, FAILED[check.purpose], error);
    if (check.purpose === 'probe') this.#probeIdlePeers();
  }

  /** What killed one connection has likely killed the others, so all are probed side by side. */
  #probeIdlePeers(): void {
    for (const entry of [...this.#engine.bag.idle]) this.probe(entry);
  }
}
