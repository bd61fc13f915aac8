import type { Engine } from '../engine.js';
import type { Entry } from '../lending/entry.js';
import { Request } from '../queries/request.js';
import type { Session } from '../queries/session.js';
import { runSetUp } from './set-up.js';

/** Makes a used connection fit for the next borrower, or closes it. */
export class Recycler {
  /** Released connections whose last statement has yet to end. */
  draining = 0;
  readonly #engine: Engine;
  #warned = false;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  recycle(entry: Entry, session: Session): void {
    session.ended = true;
    session.undoClientChanges();
    if (session.changedSchema) this.#engine.survey.schemaChanged();
    if (entry.isClosed()) return;
    this.#engine.bag.reserve(entry);
    if (!session.isWorking()) this.#clean(entry, session);
    else if (this.#letsFinish(entry, session)) void this.#drain(entry, session);
    else this.#engine.closer.close(entry, 'released-busy');
  }

  /** Decides on work that is still running. A write that was left behind finishes, but costs its connection. */
  #letsFinish(entry: Entry, session: Session): boolean {
    if (session.state() === 'streaming') return false;
    const answerIsAwaited =
      this.#engine.policy.answersAfterRelease && entry.holder !== 'query' && entry.evictReason === undefined;
    if (answerIsAwaited || session.runner.interrupted) return true;
    entry.evictReason ??= 'released-busy';
    return session.mustFinish;
  }

  async #drain(entry: Entry, session: Session): Promise<void> {
    const { closer } = this.#engine;
    this.draining++;
    try {
      await session.settled();
      if (!entry.isClosed()) this.#clean(entry, session);
    } catch (error) {
      closer.close(entry, 'released-busy', error);
    } finally {
      this.draining--;
    }
  }

  #clean(entry: Entry, session: Session): void {
    const { checker, clock, closer, faults, lender, seesAllUse, survey } = this.#engine;
    const state = session.state();
    const now = (entry.idleSince = clock.now());
    if (state === 'dead') return faults.lost(entry, entry.failure);
    if (state === 'streaming') return closer.close(entry, 'released-busy');
    // Closing rolls back and resets too.
    const reason = lender.evictReason(entry, now);
    if (reason !== undefined) return closer.close(entry, reason, entry.failure);

    if (state !== 'idle' || entry.refusedWrite || this.#needsReset(entry, session) || survey.isDue(now)) {
      return checker.run(entry, 'reset', (controller) => this.#restore(entry, session, controller));
    }
    entry.keepsChanges ||= session.dirty;
    entry.session = undefined;
    if (!seesAllUse) entry.aliveAt = now;
    lender.offer(entry, now, false);
  }

  #needsReset(entry: Entry, session: Session): boolean {
    const { driver, settings } = this.#engine;
    if (driver.reset === undefined || settings.sessionReset === 'never') return false;
    return (
      settings.sessionReset === 'always' ||
      session.dirty ||
      session.modePending ||
      driver.isDirty?.(entry.connection) === true
    );
  }

  async #restore(entry: Entry, session: Session, controller: AbortController): Promise<void> {
    const engine = this.#engine;
    const { driver } = engine;
    if (session.state() === 'settling') await driver.settle?.(entry.connection);
    if (session.inTransaction()) {
      const { dialect, query } = engine.statements.capability();
      await query(entry.connection, new Request(engine, dialect.rollback));
    }
    if (this.#needsReset(entry, session)) {
      await driver.reset?.(entry.connection);
      engine.counters.resets++;
      engine.events.emit('reset', { connectionId: entry.id });
      if (session.onlyChangedSession) this.#warnOfUndoneSetUp();
      await runSetUp(engine, entry, false);
    } else {
      entry.keepsChanges ||= session.dirty;
    }
    if (entry.refusedWrite) await engine.faults.checkDemotion(entry, controller.signal);
    if (engine.survey.isDue(engine.clock.now())) await engine.survey.renew(entry);
    entry.session = undefined;
  }

  #warnOfUndoneSetUp(): void {
    const { events, policy } = this.#engine;
    if (policy.setUpHook === undefined || this.#warned) return;
    this.#warned = true;
    events.warn(
      'POOL_SESSION_UNDONE',
      'a borrower did nothing but change the session, and the reset at release undid it. ' +
        `For a setting that every connection needs, use ${policy.setUpHook}.`,
    );
  }
}
