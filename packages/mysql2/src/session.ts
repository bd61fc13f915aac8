import type { ConnectContext, SessionSettings, Statement } from '@pool/core';
import { ignore } from '@pool/core/adapter';
import type { Habits } from './habits.js';
import { readOrigin, type Origin } from './origin.js';
import type { Pipeline } from './pipeline.js';
import { RESET_CONNECTION, type Reply } from './protocol.js';
import { Resets } from './reset.js';
import type { Server } from './server.js';
import type { StatementCache } from './statement-cache.js';
import { Sweep } from './sweep.js';
import { Variables } from './variables.js';

const NO_VARIABLES: ReadonlyMap<string, string> = new Map();

export interface SessionParts {
  readonly pipeline: Pipeline;
  readonly statements: StatementCache;
  readonly habits: Habits;
  readonly context: ConnectContext;
  readonly config: { charsetNumber: number };
  /** Closes the connection before anything more is written. */
  readonly onResetFailure: (error: unknown) => void;
}

/**
 * The server's state for one connection, and how it is cleaned between borrowers. A reset undoes everything,
 * and costs little unless it drops prepared statements or takes round trips of its own. Where it does, the
 * session is only swept, until the server reports a change, the sweep finds one, or a text gives reason to expect one.
 */
export class Session {
  /** What the present borrower wants in force. */
  settings: SessionSettings | undefined;
  /** Settles once the next statement may be sent. */
  pending: Promise<void> | undefined;
  /** A text has shown a change, or the server has reported one. */
  isChanged = false;
  readonly #parts: SessionParts;
  readonly #variables = new Variables();
  #server: Server | undefined;
  #origin: Origin | undefined;
  #resets: Resets | undefined;
  #sweeper: Sweep | undefined;
  #charsetNumber = 0;
  /** The statements of set-up, while that lasts. */
  #setUp: Statement[] | undefined = [];
  /** Since the last cleaning: whether a statement was sent, and whether the server may be silent on what one did. */
  #isUsed = false;
  #isSuspect = false;
  #ranUnknown = false;
  /** The server has reported a change that no text shows. */
  #hasHiddenChange = false;
  /** Another borrower has had the session since its last reset. */
  #isInherited = false;
  #last: Statement | undefined;
  #isDue = false;
  #dueTimer: NodeJS.Immediate | undefined;
  #sweepWorks: boolean | undefined;

  constructor(parts: SessionParts) {
    this.#parts = parts;
    parts.pipeline.onReply = (reply) => this.#noteReply(reply);
  }

  /** Whether the pool cleans after every borrow. Otherwise it can only replace a session that has changed. */
  get cleansAlways(): boolean {
    const { sessionReset, pooler } = this.#parts.context;
    return sessionReset !== 'never' && pooler !== 'transaction' && this.#resets !== undefined;
  }

  /** Whether a borrow that shows nothing is followed by a sweep, in place of a reset. */
  get sweeps(): boolean {
    const { pipeline, statements, context } = this.#parts;
    if (this.#origin?.isRestorable === false) return true;
    if (!this.#origin?.isTracked || !this.#origin.showsVariables) return false;
    if (this.#sweepWorks === false || context.sessionReset === 'always') return false;
    return !statements.isEmpty || !pipeline.overlaps || !this.#resets?.hasQuick;
  }

  /** Whether a cleaning can be sent behind a query without a look at its reply. */
  get cleansBlindly(): boolean {
    const { pipeline, context } = this.#parts;
    if (!pipeline.overlaps || !this.#origin?.isRestorable || context.sessionReset !== 'auto') return false;
    return this.sweeps || this.#resets?.hasQuick === true;
  }

  get neverCleans(): boolean {
    return this.#parts.context.sessionReset === 'never';
  }

  get isShared(): boolean {
    return this.#parts.context.pooler === 'transaction';
  }

  get isSettingUp(): boolean {
    return this.#setUp !== undefined;
  }

  /** Takes the session as it is now for the one to return to. */
  async adopt(server: Server, setUp: readonly Statement[] = []): Promise<void> {
    const { pipeline, context, config } = this.#parts;
    this.#server = server;
    if (context.sessionReset === 'never' || context.pooler === 'transaction') return;
    const origin = await readOrigin(pipeline, server, setUp, this.#hasHiddenChange || this.#ranUnknown);
    this.#origin = origin;
    this.#resets = origin && new Resets(pipeline, server, origin);
    this.#sweeper = origin && new Sweep(this.#parts, server, origin);
    this.#charsetNumber = config.charsetNumber;
    this.#becameNew();
  }

  /** For a statement of set-up that succeeded, with its values written out. */
  noteSetUp(statement: Statement): void {
    this.#setUp?.push(statement);
  }

  endSetUp(): Promise<void> | undefined {
    const setUp = this.#setUp;
    this.#setUp = undefined;
    const wasUsed = this.#isUsed || this.isChanged;
    this.#isUsed = this.isChanged = false;
    return wasUsed && this.#server !== undefined ? this.adopt(this.#server, setUp) : undefined;
  }

  /** Holds back every statement until `work` is over. */
  holdUntil(work: Promise<unknown>): void {
    const pending: Promise<void> = work.then(ignore, this.#parts.onResetFailure).then(() => {
      if (this.pending === pending) this.pending = undefined;
    });
    this.pending = pending;
  }

  /** Sends what must go before `statement`. If it gives a promise, wait for that and ask again. */
  makeReady(statement: Statement | undefined): Promise<void> | undefined {
    if (this.pending === undefined && this.#isDue) this.#clean();
    if (this.pending !== undefined || statement === undefined) return this.pending;
    if (this.#isUsed) return undefined;
    // It may read what a sweep does not cover, and a reset is due after it in any case.
    const mayReadAnything = statement.callsUnknown || statement.kind === 'other';
    if (this.#isInherited && mayReadAnything && this.#origin?.isRestorable) {
      this.#reset();
      return this.makeReady(statement);
    }
    this.#resets?.clearCountBefore(statement);
    return undefined;
  }

  /** From here on a reset would wipe the borrower's own state. */
  noteUse(): void {
    this.#isUsed = true;
  }

  /** Call it just before a statement is sent. */
  noteStatement(statement: Statement, settings: SessionSettings | undefined): void {
    const { pipeline, statements, onResetFailure } = this.#parts;
    this.noteUse();
    const assign = this.#variables.statementFor(settings, this.#origin?.isTracked === true);
    if (assign !== undefined) pipeline.tell(assign, (error) => error && onResetFailure(error));
    this.#last = statement;
    this.#ranUnknown ||= statement.callsUnknown;
    this.isChanged ||= statement.changesSession || (statement.kind === 'other' && !this.isShared);
    // A prepared statement keeps the database and SQL mode that it was parsed under.
    if (statement.changesSession && !this.cleansAlways) statements.dropAll();
  }

  /** Call it just after a query is sent. If it is the last of its borrow, the cleaning leaves with it. */
  follow(statement: Statement, isLast: boolean): void {
    if (!isLast || this.isChanged || !this.cleansBlindly) return;
    if (statement.kind === 'commit') this.#clean();
    else if (this.#parts.pipeline.autocommits) this.#clean(statement);
  }

  /** Between the members of a batch, and after the last. */
  separate(isLast: boolean, onSwept: (wasClean: boolean) => void): void {
    if (!this.cleansAlways) return;
    if (!this.sweeps) return this.#reset();
    if (isLast) this.#sweep(undefined, onSwept);
    else this.#endBorrow();
  }

  resetInBackground(): boolean {
    if (!this.cleansAlways) return false;
    // Whatever may end in 'replace' has to be over before the connection is lent.
    const isRoutine = this.#origin?.isRestorable && this.#parts.context.sessionReset === 'auto';
    if (!isRoutine || (this.isChanged && this.pending === undefined)) return false;
    if (!this.#resets?.hasQuick && (!this.sweeps || this.#ranUnknown || this.#isSuspect)) return false;
    this.#isDue = this.#isUsed || this.#isSuspect;
    if (this.#isDue) this.#dueTimer ??= setImmediate(() => this.#cleanIfDue());
    return true;
  }

  async reset(): Promise<'replace' | undefined> {
    while (this.pending !== undefined) await this.pending;
    const resets = this.#resets;
    if (resets === undefined) return 'replace';
    if (this.#origin?.isRestorable) {
      this.#startOver();
      return await resets.thorough();
    }
    const isAsked = this.#parts.context.sessionReset === 'always';
    if (isAsked || this.#ranUnknown) return 'replace';
    if (!this.#origin?.showsVariables) return this.#isUsed || this.isChanged ? 'replace' : undefined;
    const passed = await new Promise((resolve) =>
      this.#sweeper?.run(this.#variables.count, (_, is) => resolve(is)),
    );
    this.#endBorrow();
    return passed && !this.isChanged ? undefined : 'replace';
  }

  /** For a borrower that asks for a reset itself. What set-up did is lost only where it cannot be restored. */
  async resetForBorrower(): Promise<void> {
    while (this.pending !== undefined) await this.pending;
    const { pipeline, statements } = this.#parts;
    const resets = this.#origin?.isRestorable && !this.isSettingUp ? this.#resets : undefined;
    if (resets !== undefined) this.#startOver();
    else statements.forget();
    const reset = resets?.thorough() ?? pipeline.confirm(RESET_CONNECTION);
    this.holdUntil(reset);
    await reset;
    this.noteNewLogin();
  }

  /** The server has dropped all that the session held. */
  noteNewLogin(): void {
    this.#variables.startFrom(this.#origin?.user ?? NO_VARIABLES);
    this.#setUp?.splice(0);
    this.isChanged = true;
  }

  #cleanIfDue(): void {
    this.#dueTimer = undefined;
    if (this.pending !== undefined) void this.pending.then(() => this.#cleanIfDue());
    else if (this.#isDue) this.#parts.pipeline.together(() => this.#clean());
  }

  /** `running` is the borrow's last statement, if that has not been answered. */
  #clean(running?: Statement): void {
    if (this.isChanged || this.#isSuspect || this.#ranUnknown || !this.sweeps) this.#reset();
    else this.#sweep(running, ignore);
  }

  #reset(): void {
    const resets = this.#resets as Resets;
    const isQuick = resets.hasQuick && !this.isChanged;
    this.#startOver();
    if (isQuick) return resets.quick(this.#parts.onResetFailure);
    this.holdUntil(
      resets.thorough().then((outcome) => {
        if (outcome === 'replace')
          throw new Error('mysql2: the session is in a database that it cannot leave.');
      }),
    );
  }

  /** Nothing more is sent until its reply has shown whether a reset is needed after all. */
  #sweep(watched: Statement | undefined, onSwept: (wasClean: boolean) => void): void {
    const { leavesNoTrace } = this.#parts.habits;
    this.#endBorrow();
    const swept = new Promise<void>((resolve) => {
      this.#sweeper?.run(this.#variables.count, (error, passed) => {
        const wasClean = passed && !this.isChanged;
        this.#sweepWorks ??= !error;
        this.#isSuspect ||= !passed;
        if (watched !== undefined && leavesNoTrace.get(watched) !== false)
          leavesNoTrace.set(watched, wasClean);
        onSwept(wasClean);
        resolve();
      });
    });
    this.holdUntil(
      swept.then(() => {
        if (this.isChanged || this.#isSuspect) this.#reset();
      }),
    );
  }

  #endBorrow(): void {
    this.#isUsed = this.#isDue = false;
    this.#isInherited = true;
    this.#variables.distrust();
  }

  /** For a reset that is about to be sent. */
  #startOver(): void {
    this.#parts.statements.forget();
    this.#parts.config.charsetNumber = this.#charsetNumber;
    this.#becameNew();
  }

  #becameNew(): void {
    this.#isUsed = this.#isDue = this.#isSuspect = this.#ranUnknown = false;
    this.isChanged = this.#hasHiddenChange = this.#isInherited = false;
    this.#last = undefined;
    this.#variables.startFrom(this.#origin?.user ?? NO_VARIABLES);
  }

  #noteReply(reply: Reply): void {
    if (this.#resets?.underWay) return;
    const isMariaDB = this.#server?.isMariaDB === true;
    // MariaDB never reports what a failed statement changed.
    this.#isSuspect ||= isMariaDB && reply.status === undefined && this.#last !== undefined;
    if (!reply.reportsChange) return;
    this.isChanged = true;
    if (this.#last?.changesSession === false) this.#hasHiddenChange = true;
  }
}
