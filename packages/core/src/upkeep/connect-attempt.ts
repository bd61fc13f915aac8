import type { Engine } from '../engine.js';
import { ignore } from '../errors.js';
import type { EvictReason } from '../events.js';
import { Entry } from '../lending/entry.js';
import { detached } from '../time/context.js';
import { Deadline, driverTimeout } from '../time/deadline.js';
import { runSetUp } from './set-up.js';

export type AttemptOutcome =
  | { readonly entry: Entry }
  /** An error is `final` if waiting cannot cure it. */
  | { readonly error: unknown; readonly final: boolean }
  | 'abandoned';

/** One connect with its set-up. It holds a slot until the driver answers or `connectTimeoutMs` is up. */
export class ConnectAttempt {
  readonly startedAt: number;
  readonly startedAwakeMs: number;
  abandonedFor: EvictReason | undefined;
  readonly #engine: Engine;
  readonly #controller = new AbortController();
  #report: ((outcome: AttemptOutcome) => void) | undefined;
  #deadline: Deadline | undefined;
  #entry: Entry | undefined;

  constructor(engine: Engine, id: number, report: (outcome: AttemptOutcome) => void) {
    this.#engine = engine;
    this.#report = report;
    this.startedAt = engine.clock.now();
    this.startedAwakeMs = engine.pulse.awakeMs;
    this.rearm();
    // A microtask later, so that a driver or hook that calls the pool never finds it mid-change.
    detached(() => Promise.resolve(id).then((connectionId) => this.#run(connectionId))).catch(ignore);
  }

  rearm(): void {
    const { clock, settings } = this.#engine;
    this.#deadline?.cancel();
    this.#deadline = new Deadline(clock, this.startedAt + settings.connectTimeoutMs, () => {
      const error = driverTimeout('the connect', settings.connectTimeoutMs);
      const outcome = this.abandonedFor === undefined ? { error, final: false } : 'abandoned';
      this.#abort('connect-abandoned', error);
      this.#finish(outcome);
    });
  }

  /** Asks the driver to stop. A connection that arrives all the same is closed. */
  abandon(reason: EvictReason): void {
    this.#abort(reason);
    if (this.#entry !== undefined) this.#finish('abandoned');
  }

  #abort(reason: EvictReason, error?: Error): void {
    this.abandonedFor ??= reason;
    this.#controller.abort(error);
    if (this.#entry !== undefined) this.#engine.closer.close(this.#entry, reason);
  }

  async #run(id: number): Promise<void> {
    const engine = this.#engine;
    const { signal } = this.#controller;
    let entry: Entry | undefined;
    try {
      entry = new Entry(engine, id, await this.#connect(signal));
      engine.faults.watch(entry);
      engine.driver.unref?.(entry.connection);
      signal.throwIfAborted();
      this.#entry = entry;
      await runSetUp(engine, entry, true);
      await engine.faults.learnRole(entry, signal);
      if (engine.survey.isDue(engine.clock.now())) await engine.survey.renew(entry);
      if (entry.isClosed()) throw entry.failure;
      this.#finish({ entry });
    } catch (error) {
      const final = entry === undefined ? engine.faults.isFinal(error) : !engine.faults.isLost(entry, error);
      if (entry !== undefined) engine.closer.close(entry, this.abandonedFor ?? 'set-up-failed', error);
      this.#finish(this.abandonedFor === undefined ? { error, final } : 'abandoned');
    }
  }

  async #connect(signal: AbortSignal): Promise<unknown> {
    const { driver } = this.#engine;
    signal.throwIfAborted();
    try {
      return await driver.connect(signal);
    } catch (error) {
      if (signal.aborted || !driver.refreshesCredentials || driver.classify?.(error) !== 'credentials')
        throw error;
      return driver.connect(signal);
    }
  }

  #finish(outcome: AttemptOutcome): void {
    const report = this.#report;
    this.#report = this.#entry = undefined;
    this.#deadline?.cancel();
    report?.(outcome);
  }
}
