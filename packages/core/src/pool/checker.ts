import type { Environment } from '../environment.js';
import type { EvictReason } from '../events.js';
import { detached } from '../time/context.js';
import { Deadline, driverTimeout } from '../time/deadline.js';
import type { Bag } from './bag.js';
import type { Closer } from './closer.js';
import type { Entry } from './entry.js';
import type { Heartbeat } from './heartbeat.js';

/** With callers waiting, a check counts as overdue after this long, and is given up after that long. */
const OVERDUE_AFTER_MS = 200;
const GIVE_UP_AFTER_MS = 1000;
/** Both come sooner for a caller with a short timeout, but no caller may cost a healthy connection. */
const SHORTEST_PATIENCE_MS = 300;

type CheckKind = 'probe' | 'reset';

interface Check {
  readonly kind: CheckKind;
  readonly controller: AbortController;
  readonly deadline: Deadline;
  readonly startedAwakeMs: number;
  overdue: boolean;
}

/** How much the callers that wait need the slots of checks that hang. */
export interface Urgency {
  /** How long the first of them is willing to wait. */
  readonly patienceMs: number;
  /** How long a new connection takes. */
  readonly connectMs: number;
  lacksSlots(): boolean;
}

const FAILED: Record<CheckKind, EvictReason> = { probe: 'probe-failed', reset: 'reset-failed' };

/** Runs probes and resets, after which an entry is offered again, and stops relying on those that hang. */
export class Checker {
  /** Checks that are not overdue, and so should yield a connection soon. */
  onTime = 0;
  lastFailure: unknown = undefined;
  readonly #env: Environment;
  readonly #bag: Bag;
  readonly #closer: Closer;
  readonly #heartbeat: Heartbeat;
  readonly #passed: (entry: Entry) => void;
  readonly #checks = new Map<Entry, Check>();

  constructor(
    env: Environment,
    bag: Bag,
    closer: Closer,
    heartbeat: Heartbeat,
    passed: (entry: Entry) => void,
  ) {
    this.#env = env;
    this.#bag = bag;
    this.#closer = closer;
    this.#heartbeat = heartbeat;
    this.#passed = passed;
  }

  get size(): number {
    return this.#checks.size;
  }

  probe(entry: Entry): void {
    this.run(entry, 'probe', async (controller) =>
      this.#env.driver.validate(entry.connection, controller.signal),
    );
  }

  /** `work` gets the controller and not its signal, which is slow to make and often not needed. */
  run(entry: Entry, kind: CheckKind, work: (controller: AbortController) => Promise<void>): void {
    const { clock, config } = this.#env;
    const timeoutMs = config.validationTimeoutMs;
    const check: Check = {
      kind,
      controller: new AbortController(),
      deadline: new Deadline(clock, clock.now() + timeoutMs, () => this.#giveUp(entry, check, timeoutMs)),
      startedAwakeMs: this.#heartbeat.awakeMs,
      overdue: false,
    };
    this.#bag.reserve(entry);
    this.#checks.set(entry, check);
    this.onTime++;
    detached(() => {
      work(check.controller).then(
        () => {
          if (!this.forget(entry)) return;
          this.lastFailure = undefined;
          this.#passed(entry);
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
    if (!check.overdue) this.onTime--;
    return this.#checks.delete(entry);
  }

  /** Does not let waiters sit out `validationTimeoutMs` on sockets that were silently dropped. */
  hurry(urgency: Urgency): void {
    const patienceMs = Math.max(urgency.patienceMs, SHORTEST_PATIENCE_MS);
    const overdueMs = Math.min(Math.max(OVERDUE_AFTER_MS, urgency.connectMs), patienceMs / 4);
    const giveUpMs = Math.min(Math.max(GIVE_UP_AFTER_MS, 3 * urgency.connectMs), patienceMs / 2);

    for (const [entry, check] of this.#checks) {
      const ageMs = this.#heartbeat.awakeMs - check.startedAwakeMs;
      if (!check.overdue && ageMs >= overdueMs) {
        check.overdue = true;
        this.onTime--;
        this.#probeIdlePeers();
      }
      if (check.overdue && ageMs >= giveUpMs && urgency.lacksSlots()) this.#giveUp(entry, check, ageMs);
    }
  }

  #giveUp(entry: Entry, check: Check, afterMs: number): void {
    const error = driverTimeout(`the ${check.kind}`, afterMs);
    this.#fail(entry, check, error);
    check.controller.abort(error);
  }

  #fail(entry: Entry, check: Check, error: unknown): void {
    if (this.#checks.get(entry) !== check) return;
    this.lastFailure = error;
    this.#closer.close(entry, FAILED[check.kind], error);
    if (check.kind === 'probe') this.#probeIdlePeers();
  }

  /** What killed one connection has likely killed the others, so all are probed side by side. */
  #probeIdlePeers(): void {
    for (const entry of [...this.#bag.idle]) this.probe(entry);
  }
}
