import type { ConnectionStatus, QueryRequest, QueryResult, SessionSettings } from '../driver.js';
import { ignore } from '../errors.js';
import type { GivenSettings } from '../options.js';
import { isOneQuery, isPlainRead } from '../sql/statement.js';
import type { Borrower, HandleUse } from './borrower.js';
import type { SessionContext } from './context.js';
import type { Frame } from './frame.js';
import type { Limits } from './limits.js';
import type { Request } from './request.js';
import { Runner, type RunnerHost } from './runner.js';
import { leavesChange, sharedSessionRefusal } from './session-statements.js';
import type { Session } from './session.js';
import { snapshot } from './values.js';

export type BorrowFrame = Frame<ActiveBorrow>;

/** One borrow: its statements in order, and how it ends. */
export class ActiveBorrow implements Borrower, RunnerHost {
  readonly context: SessionContext;
  /** Changes only if the borrow has to get away from a COMMIT that hangs. */
  session: Session;
  readonly isSetUp: boolean;
  ended = false;
  settings: SessionSettings | undefined = undefined;
  /** Those of them that its call gave by name. */
  givenSettings: GivenSettings | undefined = undefined;
  /** The innermost open `transaction()`, and the calls that wait to open the outermost. */
  frame: BorrowFrame | undefined = undefined;
  waiting: Set<() => void> | undefined = undefined;
  /** The first error since the transaction was last known to be sound. */
  failure: { readonly error: unknown } | undefined = undefined;
  /** Set when the transaction has lost a write that was acknowledged, and must not commit. */
  doomed: Error | undefined = undefined;
  /** Statements so far that may have written, counted in an ambient transaction. */
  writes = 0;
  /** Statements so far that open, release or roll back a savepoint. */
  savepointStatements = 0;
  /** It stands for a query on the pool itself. */
  isOneStatement = false;
  handleUse: HandleUse | undefined;
  /** The open `stream()`. */
  stream: { readonly awaitsReply: boolean } | undefined = undefined;
  /** Settles when the previous borrower's COMMIT is answered, or this borrow has moved away from it. */
  behindCommit: Promise<void> | undefined = undefined;
  /** What it got as `tx.connection` during that time. */
  heldHandle: unknown = undefined;
  /** The reply to a statement that was written behind that COMMIT. */
  earlyReply: Promise<unknown> | undefined = undefined;
  /** The statements that open its transaction, if the driver took them to send later. */
  deferredBegin: readonly string[] | undefined = undefined;
  /** What is now running may take effect, so an early release must not cut it off. */
  mustFinish = false;
  /** What is running is left to the server when the connection closes. */
  isSpared = false;
  private lazyRunner: Runner | undefined = undefined;
  private startedInTransaction = false;
  private statements = 0;
  private waitIsReported = false;
  private onlyChangedSession = false;
  private undo: (() => void)[] | undefined = undefined;

  constructor(session: Session, isSetUp = false) {
    this.context = session.context;
    this.session = session;
    this.isSetUp = isSetUp;
    this.handleUse = session.unusedHandle;
    session.unusedHandle = undefined;
    session.borrower = this;
  }

  /** The borrow of a lease that has not ended. Made on first use, so that a bare acquire + release needs none. */
  static on(session: Session): ActiveBorrow {
    return session.borrower instanceof ActiveBorrow ? session.borrower : new ActiveBorrow(session);
  }

  /** Made on first use: a borrower of the driver's own API needs none. */
  get runner(): Runner {
    return (this.lazyRunner ??= new Runner(this.context.env, this));
  }

  /** Queues a statement. `frame` is the one from whose callback it comes. */
  run(request: Request, limits: Limits | undefined, frame?: BorrowFrame): Promise<QueryResult> {
    this.admit(request, frame, request.native !== undefined);
    return this.runner.run(request, limits);
  }

  /** Takes note of a statement that will be sent by any route. Throws if it must not be. */
  admit(request: Request, frame: BorrowFrame | undefined, isNative: boolean): void {
    const { session, context } = this;
    const { statement } = request;
    if (this.ended) throw this.refusal();
    if (this.stream !== undefined)
      throw context.misuse(
        'a stream is open on this connection. Read it to its end, or leave its loop, first.',
      );
    const changes = leavesChange(request);
    if (changes && context.env.driver.session?.isShared?.(session.entry.connection)) {
      if (!isNative) throw sharedSessionRefusal(context);
      context.rules.changingSharedSession(sharedSessionRefusal(context));
    }

    const status = session.status();
    if (!this.isWorking(status)) {
      this.mustFinish = false;
      this.startedInTransaction = status === 'transaction' || status === 'failed';
    }
    const mayWrite = !isPlainRead(statement);
    const isQuery = statement.kind === 'read' || statement.kind === 'write';
    // Cutting off a write inside a transaction loses nothing: the release rolls it back anyway.
    this.mustFinish ||= mayWrite && !(isQuery && this.startedInTransaction);
    if (statement.kind === 'savepoint') this.savepointStatements++;
    else if (frame?.ambientIn !== undefined && mayWrite) request.onSend = this.countWrite.bind(this, frame);
    request.inTransaction = this.frame?.open === true || this.frame?.outer !== undefined;
    // A changed session may parse the same text differently.
    if (session.looksChanged) request.prepare = false;
    this.statements++;
    if (!this.waitIsReported && (isNative || (statement.kind !== 'begin' && statement.kind !== 'local'))) {
      request.waitMs = this.isSetUp ? 0 : Math.max(0, session.entry.lentAt - session.entry.askedAt);
      this.waitIsReported = true;
    }
    this.onlyChangedSession =
      changes && statement.kind !== 'listen' && (this.statements === 1 || this.onlyChangedSession);
    if (statement.kind === 'listen') session.entry.heldAs('long-lived');
    session.noteStatement(statement);
  }

  private countWrite(from: BorrowFrame): void {
    this.writes++;
    for (let frame: BorrowFrame | undefined = from; frame !== undefined; frame = frame.outer)
      frame.ownWrites++;
  }

  send(request: Request, job: { readonly answered: boolean }): Promise<unknown> {
    return this.behindCommit === undefined
      ? this.dispatch(request, job)
      : this.sendBehindCommit(request, job);
  }

  private dispatch(request: Request, job: { readonly answered: boolean }): Promise<unknown> {
    const { session, context } = this;
    const { entry } = session;
    if (entry.isClosed() || entry.evictReason === 'lost') throw this.connectionLost();
    let pending = session.useSettings(request.settings);
    if (this.failure !== undefined && request.inTransaction) {
      // Some servers end the transaction on an error. What followed would then commit by itself.
      const status = session.status();
      const refusal = status === 'idle' ? this.afterRollback(request) : undefined;
      if (refusal !== undefined) throw refusal;
      if (status === 'settling') pending ??= session.settle();
    }
    if (pending !== undefined) return pending.then(() => job.answered || this.dispatch(request, job));
    if (context.env.events.wantsQueries) request.sentAt ??= context.env.clock.now();
    request.onSend?.();
    return context.queries.run(entry.connection, request);
  }

  private async sendBehindCommit(request: Request, job: { readonly answered: boolean }): Promise<unknown> {
    const { session, behindCommit } = this;
    const looksPlain = isOneQuery(request.statement) && !request.statement.callsUnknown;
    // One with limits of its own would have to be cancelled where that could hit the COMMIT.
    const goesEarly = looksPlain && request.inTransaction && request.options === undefined;
    request.values = snapshot(request.values) as Request['values'];
    if (goesEarly && this.context.queries.pipelining?.mayFollowCommit?.(request)) {
      this.earlyReply = this.dispatch(request, job);
      this.earlyReply.catch(ignore);
    }
    const { earlyReply } = this;
    await behindCommit;
    if (earlyReply !== undefined && this.session === session) return await earlyReply;
    return job.answered || (await this.dispatch(request, job));
  }

  succeeded(request: Request): void {
    this.session.statementSucceeded(request.statement);
  }

  failed(error: unknown): void {
    this.session.statementFailed(error);
  }

  async cancel(ended: Promise<unknown>): Promise<void> {
    this.noteCutOff();
    if (this.behindCommit !== undefined) await this.behindCommit;
    await this.session.cancel(ended);
  }

  /** Tells the queue that this caller ran out of time, which may be because it waited so long. */
  noteCutOff(): void {
    const { askedAt, lentAt } = this.session.entry;
    if (!this.isSetUp) this.context.pool.line.cutOff(askedAt, lentAt);
  }

  noteFailure(error: unknown): void {
    this.failure ??= { error };
  }

  noteUnknownUse(): void {
    this.mustFinish = true;
    this.onlyChangedSession = false;
    this.statements++;
    this.session.noteUnknownUse();
  }

  afterRollback({ inTransaction, statement }: QueryRequest): Error | undefined {
    const ends = statement.kind === 'commit' || statement.kind === 'rollback';
    return this.failure !== undefined && inTransaction && !ends ? this.rolledBack() : undefined;
  }

  /** The error for a query on the pool itself that has left a transaction open. */
  leftOpen(request: QueryRequest): Error | undefined {
    // With autocommit off even a read opens a transaction, but its rollback loses nothing.
    if (isPlainRead(request.statement) || !this.session.inTransaction()) return undefined;
    const message = `this statement left a transaction open, which was rolled back. ${this.context.rules.sessionAdvice}`;
    return this.context.env.error('POOL_SESSION_STATEMENT', message);
  }

  status(): ConnectionStatus {
    const status = this.session.status();
    return this.stream !== undefined && status !== 'dead' ? 'streaming' : status;
  }

  /** Whether `settled` has anything to wait for. */
  isUnsettled(): boolean {
    const status = this.status();
    return (
      status !== 'streaming' && (this.lazyRunner?.busy === true || status === 'busy' || status === 'settling')
    );
  }

  /** Waits for all that was started, after which `status` is exact. */
  settled(limits?: Limits): Promise<void> {
    return this.runner.run(() => this.session.settle(), limits);
  }

  isWorking(status = this.status()): boolean {
    return this.lazyRunner?.busy === true || status === 'busy' || status === 'streaming';
  }

  awaitsReply(): boolean {
    return this.stream?.awaitsReply ?? this.lazyRunner?.busy === true;
  }

  requestsUnderWay(): readonly QueryRequest[] {
    const task = this.lazyRunner?.running;
    return [...(typeof task === 'object' ? [task] : []), ...(this.handleUse?.requestsUnderWay() ?? [])];
  }

  wantsCancel(): boolean {
    // The entry may be closed by now, so only the driver knows.
    const { entry } = this.session;
    const status = this.context.env.driver.status?.read(entry.connection) ?? 'idle';
    return !this.isSpared && this.isWorking(status);
  }

  onEnd(undo: () => void): void {
    (this.undo ??= []).push(undo);
  }

  undoClientChanges(): void {
    for (let undo; (undo = this.undo?.pop());) undo();
  }

  revoke(error: Error | undefined): void {
    this.ended ||= this.session.entry.evictReason === 'reclaimed';
    if (error === undefined) return;
    // Its callers are told of failure, whatever becomes of their statements.
    this.doomed ??= error;
    this.lazyRunner?.rejectAll(error);
  }

  /** Ends the lease, and leaves the connection to the caller. Returns false if there is none left to hand back. */
  close(): boolean {
    const { context, session } = this;
    if (this.ended) return false;
    this.ended = true;
    context.pool.lender.endLease(session.entry);
    if (this.undo !== undefined) this.undoClientChanges();
    if (this.onlyChangedSession && context.env.config.sessionReset !== 'never')
      context.rules.onlyChangedSession?.();
    return !session.entry.isClosed();
  }

  /** Whether a caller still waits for an answer. */
  isAwaited(): boolean {
    return this.lazyRunner?.busy === true || this.handleUse?.isAwaited === true;
  }

  isCancelling(): boolean {
    return this.lazyRunner?.interrupted === true || this.handleUse?.isCancelling === true;
  }

  refusal(): Error {
    return leaseEnded(this.session);
  }

  connectionLost(): Error {
    const message = 'the connection of this lease is gone. Acquire a new one.';
    return this.context.env.error('POOL_CONNECTION_LOST', message, this.session.entry.failure);
  }

  /** The error for a transaction that the server has ended or doomed on its own. */
  rolledBack(): Error {
    const message =
      'the transaction was rolled back after an earlier error (see cause); none of it was committed.';
    return this.context.env.error('POOL_TRANSACTION_ROLLED_BACK', message, this.failure?.error);
  }
}

export function leaseEnded({ context, entry }: Session): Error {
  const how = entry.evictReason === 'reclaimed' ? 'was released, or taken back by close()' : 'was released';
  return context.env.error('POOL_LEASE_RELEASED', `this lease ${how}. Acquire a new one.`);
}
