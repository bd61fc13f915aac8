import type { Engine } from '../engine.js';
import { errorField } from '../errors.js';
import type { EvictReason } from '../events.js';
import type { Entry } from '../lending/entry.js';

/** While the address still leads to the demoted server, reconnect no more often than this. */
const DEMOTION_PAUSE_MS = 1000;

/** Decides what a failure means: for its connection, and for the others. */
export class Faults {
  readonly #engine: Engine;
  /** A pool that has never reached a writable server points at a replica on purpose. */
  #sawWritable = false;
  #demotedAt = -Infinity;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  watch(entry: Entry): void {
    this.#engine.driver.watch?.(entry.connection, {
      lost: (error) => this.lost(entry, error),
      failed: (error) => this.statementFailed(entry, error),
    });
  }

  /** Frees the slot at once, even under a lease: its holder may never come back to it. */
  lost(entry: Entry, error: unknown): void {
    if (entry.isClosed()) return;
    this.#engine.closer.close(entry, 'lost', error);
    this.#suspectPeers();
  }

  statementFailed(entry: Entry, error: unknown): void {
    const kind = this.#engine.driver.classify?.(error);
    if (entry.session !== undefined) entry.session.noteFailure(error);
    if (kind === 'read-only' && this.#sawWritable) entry.refusedWrite = true;
    if (!(this.#userSaysFatal(error) ?? kind === 'lost')) return;
    entry.failure ??= error;
    entry.evictReason = kind === 'lost' ? 'lost' : 'fatal-error';
    if (kind === 'lost') this.#suspectPeers();
  }

  isLost(entry: Entry, error: unknown): boolean {
    const { driver } = this.#engine;
    return (
      entry.isClosed() || driver.classify?.(error) === 'lost' || driver.state?.(entry.connection) === 'dead'
    );
  }

  /** Whether a connect failure is one that waiting cannot cure. */
  isFinal(error: unknown): boolean {
    const kind = this.#engine.driver.classify?.(error);
    return (
      kind === 'credentials' ||
      kind === 'misconfigured' ||
      errorField(error, 'code') === 'POOL_INVALID_OPTION'
    );
  }

  async learnRole(entry: Entry, signal: AbortSignal): Promise<void> {
    if (this.#sawWritable) return;
    if ((await this.#engine.driver.isReadOnly?.(entry.connection, signal)) === false)
      this.#sawWritable = true;
  }

  /** On a cleaned connection, tells a demoted primary from a transaction that was read-only by choice. */
  async checkDemotion(entry: Entry, signal: AbortSignal): Promise<void> {
    const { clock, driver } = this.#engine;
    const paused = () => clock.now() - this.#demotedAt < DEMOTION_PAUSE_MS;
    entry.refusedWrite = false;
    if (paused() || !(await driver.isReadOnly?.(entry.connection, signal)) || paused()) return;
    this.#demotedAt = clock.now();
    this.retireAll('read-only');
  }

  /** Closes idle connections now and the others when they come free, and drops connects in flight. */
  retireAll(reason: EvictReason): void {
    const { bag, closer, connector } = this.#engine;
    for (const entry of bag.entries) entry.evictReason ??= reason;
    for (const entry of [...bag.idle]) closer.close(entry, reason);
    connector.forgetFailures();
    connector.abandonAll(reason);
    connector.grow();
  }

  #suspectPeers(): void {
    for (const entry of this.#engine.bag.entries) entry.aliveAt = -Infinity;
  }

  #userSaysFatal(error: unknown): boolean | undefined {
    try {
      return this.#engine.settings.isFatal?.(error);
    } catch (hookError) {
      this.#engine.events.hookFailed('isFatal', hookError);
      return undefined;
    }
  }
}
