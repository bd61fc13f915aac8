import type { ConnectionStatus, SessionSettings, SessionUse } from '../driver.js';
import { ignore } from '../errors.js';
import type { Entry, SessionView } from '../pool/entry.js';
import type { RememberedStatement } from '../sql/statement-texts.js';
import type { Statement } from '../sql/statement.js';
import { bounded, sleep } from '../time/deadline.js';
import type { Borrower, HandleUse } from './borrower.js';
import type { SessionContext } from './context.js';
import { Request } from './request.js';
import { sameSettings } from './settings.js';
import { sizeOf } from './values.js';

/** A cancel that overtakes its statement is lost, so it is repeated until the statement ends. */
const CANCEL_AGAIN_MS = 250;
const REPORTED_LENGTH = 200;

/**
 * The server's state for one connection, and the one owner of whether that is clean. A session is dirty from
 * the moment a statement is noted. It becomes clean only here, by a reset or the driver's word that none is
 * needed, and only then does its connection go back to the pool.
 */
export class Session implements SessionView {
  readonly context: SessionContext;
  readonly entry: Entry;
  borrower: Borrower | undefined = undefined;
  /** The handle of a lease that has done nothing else yet, and so has no `borrower`. */
  unusedHandle: HandleUse | undefined = undefined;
  /** A borrower may have changed the session, and the user wants no reset. */
  keepsChanges = false;
  /** Settles when the COMMIT of the previous borrower, who did not wait to hand over, has been answered. */
  pendingCommit: Promise<void> | undefined = undefined;
  /** Undoes what the last run of `onConnect` did on the client's side. */
  undoSetUp: (() => void) | undefined = undefined;
  /** What has run since the session was clean. `undefined` while it is. */
  private use: SessionUse | undefined = undefined;
  /** A SET TRANSACTION has run, and no COMMIT or ROLLBACK has used it up. */
  private modePending = false;
  /** Stands in for `driver.status`. */
  private sawBegin = false;
  private refusedWrite = false;
  private settings: SessionSettings | undefined = undefined;
  /** The removal of a borrower's settings, where that takes a round trip. */
  private removingSettings: Promise<void> | undefined = undefined;
  private lastStatement: RememberedStatement | undefined = undefined;
  private statements = 0;
  private readonly runSetUp: (session: Session) => Promise<void>;

  constructor(context: SessionContext, entry: Entry, runSetUp: (session: Session) => Promise<void>) {
    this.context = context;
    this.entry = entry;
    this.runSetUp = runSetUp;
  }

  static of(entry: Entry): Session {
    // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- every entry is given one
    return entry.session as Session;
  }

  status(): ConnectionStatus {
    const { entry } = this;
    if (entry.isClosed() || entry.evictReason === 'lost') return 'dead';
    return this.context.env.driver.status?.read(entry.connection) ?? (this.sawBegin ? 'transaction' : 'idle');
  }

  inTransaction(): boolean {
    const status = this.status();
    return status === 'transaction' || status === 'failed';
  }

  /** Waits until the driver has no statement running, after which `status` is exact. */
  async settle(): Promise<void> {
    const status = this.status();
    if (status === 'busy' || status === 'settling')
      await this.context.env.driver.status?.settle(this.entry.connection);
  }

  /** Whether a statement's text has shown a change to the session. */
  get looksChanged(): boolean {
    return this.use === 'changes' || this.keepsChanges;
  }

  /** Call it before a statement is sent. */
  noteStatement(statement: RememberedStatement): void {
    const { kind, leavesTransaction } = statement;
    if (kind === 'other' || statement.changesSession) this.use = 'changes';
    else if (this.use !== 'changes' && this.use !== 'writes')
      this.use = kind === 'write' || statement.callsUnknown ? 'writes' : 'reads';
    if (kind === 'local') this.modePending = true;
    if (leavesTransaction !== undefined) this.sawBegin = leavesTransaction;
    if (leavesTransaction === false) this.modePending = false;
    this.lastStatement = statement;
    this.statements++;
  }

  noteUnknownUse(): void {
    this.use = 'changes';
    this.statements++;
  }

  statementSucceeded(statement: Statement): void {
    const { env, pool } = this.context;
    this.entry.answered(env.clock.recent());
    if (statement.kind === 'write') pool.demotion.writeSucceeded();
    this.answered();
  }

  statementFailed(error: unknown): void {
    this.borrower?.noteFailure?.(error);
    this.earlierStatementFailed(error);
  }

  /** For a statement that is not the present borrower's. */
  earlierStatementFailed(error: unknown): void {
    const { env, pool } = this.context;
    this.refusedWrite ||= env.driver.errors?.classify(error) === 'read-only';
    pool.faults.statementFailed(this.entry, error);
    this.answered();
  }

  private answered(): void {
    const { answerListeners } = this.context;
    if (answerListeners.size > 0) for (const listener of answerListeners) listener();
  }

  hasOtherSettings(settings: SessionSettings | undefined): boolean {
    return settings !== this.settings && !sameSettings(settings, this.settings);
  }

  /** Puts these settings in force in place of any others. Gives a promise if the next statement must wait. */
  useSettings(settings: SessionSettings | undefined): Promise<void> | undefined {
    if (!this.hasOtherSettings(settings)) return undefined;
    const applied = this.context.env.driver.session?.applySettings?.(this.entry.connection, settings);
    this.settings = settings;
    return applied?.catch((error: unknown) => {
      // Nobody knows which settings are in force now.
      this.context.pool.closer.close(this.entry, 'reset-failed', error);
      throw error;
    });
  }

  /** Cancels until `ended` settles. If that cannot be done, it closes the connection. Never rejects. */
  async cancel(ended: Promise<unknown>): Promise<void> {
    const { env, pool } = this.context;
    const hasEnded = Promise.allSettled([ended]);
    const stop = async () => {
      do await pool.closer.cancel(this.entry);
      while (!(await Promise.race([hasEnded, sleep(env.clock, CANCEL_AGAIN_MS)])) && !this.entry.isClosed());
    };
    await bounded(env.clock, env.config.validationTimeoutMs, 'the cancel', stop).catch((error: unknown) =>
      pool.closer.close(this.entry, 'cancel-failed', error),
    );
  }

  /** Ends a lease through which nothing has run that the pool could see. */
  releaseUnused(): void {
    const { entry } = this;
    const { env, pool } = this.context;
    this.unusedHandle = undefined;
    pool.lender.endLease(entry);
    if (entry.state !== 'lent') return;
    const now = env.clock.recent();
    // Without a handle the borrower had the connection itself, and would have noticed a dead one.
    if (env.driver.expose === undefined) entry.answered(now);
    pool.lender.passOn(entry, now);
  }

  /** Cleans the session of a lease that has ended, and gives its connection back or closes it. */
  release(stillRunning?: Promise<unknown>): void {
    const { entry } = this;
    const { env, pool } = this.context;
    const status = this.status();
    if (status === 'dead') return pool.faults.lost(entry, entry.failure);
    if (status === 'streaming') return pool.closer.close(entry, 'released-busy');
    const now = env.clock.now();
    // Closing rolls back and resets too.
    const reason = pool.lender.evictReason(entry, now);
    if (reason !== undefined) return pool.closer.close(entry, reason, entry.failure);
    if (stillRunning === undefined && status === 'idle' && this.cleanAtOnce())
      return pool.lender.passOn(entry, now);
    entry.cameFree(now);
    pool.checker.run(entry, 'reset', (controller) => this.clean(controller, stillRunning));
  }

  /** Cleans a session with no transaction open, if the next borrower need not wait for that. */
  cleanAtOnce(): boolean {
    const { driver, clock } = this.context.env;
    if (this.refusedWrite || (driver.status === undefined && this.mayHideTransaction())) return false;
    if (this.settings !== undefined) {
      this.removingSettings = this.useSettings(undefined);
      this.removingSettings?.catch(ignore);
    }
    if (this.removingSettings !== undefined) return false;
    if (this.needsReset()) {
      if (driver.session?.resetInBackground?.(this.entry.connection) !== true) return false;
      this.countReset();
    }
    if (driver.expose === undefined && driver.queries === undefined) this.entry.answered(clock.recent());
    this.becameClean();
    return true;
  }

  private async clean(
    controller: AbortController,
    stillRunning: Promise<unknown> | undefined,
  ): Promise<void> {
    const { env, pool } = this.context;
    const { driver } = env;
    const { entry } = this;
    await stillRunning?.catch(ignore);
    await this.settle();
    if (this.status() === 'streaming') pool.closer.close(entry, 'released-busy');
    if (entry.isClosed()) return;
    if (this.inTransaction()) await this.send(this.context.dialect.rollback);
    else if (driver.status === undefined && this.mayHideTransaction()) await this.rollBackAnyTransaction();
    await (this.removingSettings ?? this.useSettings(undefined));
    if (driver.session !== undefined && this.needsReset()) {
      if ((await driver.session.reset(entry.connection)) === 'replace') {
        pool.closer.close(entry, 'replaced');
        return;
      }
      this.countReset();
      if (!driver.session.keepsSetUp) await this.runSetUp(this);
    }
    if (this.refusedWrite) await pool.demotion.writeRefused(entry, controller.signal);
    this.becameClean();
  }

  /** For the end of set-up too: what that did is how a clean session is meant to be. */
  becameClean(): void {
    this.keepsChanges ||=
      this.use === 'changes' && this.context.env.config.sessionReset === 'never' && this.entry.hasOpened();
    this.use = this.borrower = this.lastStatement = this.removingSettings = undefined;
    this.modePending = this.sawBegin = this.refusedWrite = false;
  }

  private needsReset(): boolean {
    const { config, driver } = this.context.env;
    if (this.use === undefined || driver.session === undefined || config.sessionReset === 'never')
      return false;
    if (config.sessionReset === 'always') return true;
    return (
      driver.session.needsReset?.(this.entry.connection, this.modePending ? 'changes' : this.use) ?? true
    );
  }

  private countReset(): void {
    const { counters, events } = this.context.env;
    counters.resets++;
    if (events.isHeard('reset')) events.emit('reset', { connectionId: this.entry.id });
  }

  private mayHideTransaction(): boolean {
    return this.use !== undefined && this.context.env.driver.queries !== undefined;
  }

  /** Some servers refuse a ROLLBACK with nothing to roll back. One that follows a BEGIN shows that all is well. */
  private async rollBackAnyTransaction(): Promise<void> {
    const { dialect } = this.context;
    await this.send(dialect.rollback).catch(async () => {
      for (const text of [...dialect.begin({}), dialect.rollback]) await this.send(text);
    });
  }

  private send(text: string): Promise<unknown> {
    return this.context.queries.run(this.entry.connection, new Request(this.context, text));
  }

  awaitsReply(): boolean {
    if (this.pendingCommit !== undefined) return true;
    return this.borrower !== undefined && (this.borrower.awaitsReply() || this.status() === 'busy');
  }

  needsCancel(): boolean {
    return this.pendingCommit === undefined && this.borrower?.wantsCancel() === true;
  }

  bytesUnderWay(): number {
    const requests = this.borrower?.requestsUnderWay?.() ?? [];
    return sizeOf(requests.map(({ statement, values, native }) => [statement.text, values ?? native]));
  }

  activity(): number {
    return this.statements + (this.context.env.driver.link?.traffic?.(this.entry.connection) ?? 0);
  }

  describe(): ReturnType<SessionView['describe']> {
    const shown = this.lastStatement && this.context.texts.show(this.lastStatement);
    const status = this.status();
    return {
      lastStatement:
        shown && shown.length > REPORTED_LENGTH ? `${shown.slice(0, REPORTED_LENGTH)} ...` : shown,
      // While a statement runs, the driver's status hides the transaction.
      inTransaction: status === 'transaction' || status === 'failed' || (status !== 'idle' && this.sawBegin),
    };
  }

  revoke(error?: Error): void {
    this.borrower?.revoke(error);
  }
}
