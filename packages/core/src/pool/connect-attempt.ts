import type { Environment } from '../environment.js';
import { errorField, ignore } from '../errors.js';
import type { EvictReason } from '../events.js';
import { detached } from '../time/context.js';
import { Deadline, driverTimeout } from '../time/deadline.js';
import type { Entry } from './entry.js';
import type { Heartbeat } from './heartbeat.js';

export type AttemptOutcome =
  | { readonly entry: Entry }
  /** An error is `final` if waiting cannot cure it. */
  | { readonly error: unknown; readonly final: boolean }
  | 'abandoned';

/** The steps of opening a connection. */
export interface Opener {
  connect(signal: AbortSignal): Promise<unknown>;
  /** Makes the entry of a new connection, and starts to watch it. */
  adopt(id: number, connection: unknown): Entry;
  setUp(entry: Entry): Promise<void>;
  isLost(entry: Entry, error: unknown): boolean;
  close(entry: Entry, reason: EvictReason, error?: unknown): void;
}

/** One connect with its set-up. It holds a slot until the driver answers or `connectTimeoutMs` is up. */
export class ConnectAttempt {
  readonly startedAt: number;
  readonly startedAwakeMs: number;
  abandonedFor: EvictReason | undefined;
  readonly #env: Environment;
  readonly #opener: Opener;
  readonly #heartbeat: Heartbeat;
  readonly #controller = new AbortController();
  #report: ((outcome: AttemptOutcome) => void) | undefined;
  #deadline: Deadline | undefined;
  #entry: Entry | undefined;

  constructor(
    env: Environment,
    opener: Opener,
    { id, heartbeat }: { id: number; heartbeat: Heartbeat },
    report: (outcome: AttemptOutcome) => void,
  ) {
    this.#env = env;
    this.#opener = opener;
    this.#report = report;
    this.startedAt = env.clock.now();
    this.startedAwakeMs = heartbeat.awakeMs;
    this.#heartbeat = heartbeat;
    this.rearm();
    // A microtask later, so that a driver or hook that calls the pool never finds it mid-change.
    detached(() => Promise.resolve(id).then((connectionId) => this.#run(connectionId))).catch(ignore);
  }

  get isSettingUp(): boolean {
    return this.#entry !== undefined;
  }

  rearm(): void {
    const { clock, config } = this.#env;
    this.#deadline?.cancel();
    const expire = () => {
      const error = driverTimeout('the connect', config.connectTimeoutMs);
      const outcome = this.abandonedFor === undefined ? { error, final: false } : 'abandoned';
      this.#abort('connect-abandoned', error);
      this.#finish(outcome);
    };
    const span = { timeoutMs: config.connectTimeoutMs, stalls: this.#heartbeat };
    this.#deadline = new Deadline(clock, this.startedAt + span.timeoutMs, expire, span);
  }

  /** Asks the driver to stop. A connection that arrives all the same is closed. */
  abandon(reason: EvictReason): void {
    this.#abort(reason);
    if (this.#entry !== undefined) this.#finish('abandoned');
  }

  #abort(reason: EvictReason, error?: Error): void {
    this.abandonedFor ??= reason;
    this.#controller.abort(error);
    if (this.#entry !== undefined) this.#opener.close(this.#entry, reason);
  }

  async #run(id: number): Promise<void> {
    const opener = this.#opener;
    const { signal } = this.#controller;
    let entry: Entry | undefined;
    try {
      entry = opener.adopt(id, await opener.connect(signal));
      signal.throwIfAborted();
      this.#entry = entry;
      await opener.setUp(entry);
      if (entry.isClosed()) throw entry.failure;
      this.#finish({ entry });
    } catch (error) {
      const final = entry === undefined ? this.#isFinal(error) : !opener.isLost(entry, error);
      if (entry !== undefined) opener.close(entry, this.abandonedFor ?? 'set-up-failed', error);
      this.#finish(this.abandonedFor === undefined ? { error, final } : 'abandoned');
    }
  }

  #isFinal(error: unknown): boolean {
    const kind = this.#env.driver.errors?.classify(error);
    const code = errorField(error, 'code');
    return (
      kind === 'credentials' ||
      kind === 'misconfigured' ||
      code === 'POOL_INVALID_OPTION' ||
      code === 'POOL_UNSUPPORTED'
    );
  }

  #finish(outcome: AttemptOutcome): void {
    const report = this.#report;
    this.#report = this.#entry = undefined;
    this.#deadline?.cancel();
    report?.(outcome);
  }
}
