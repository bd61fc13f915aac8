import type { Borrow, ConnectionState, QueryRequest, QueryResult, Statement } from '../driver.js';
import type { Engine } from '../engine.js';
import type { Entry } from '../lending/entry.js';
import type { Limits } from './limits.js';
import { Request } from './request.js';
import { Runner, type Job } from './runner.js';
import type { Frame } from './transaction.js';

const NO_RESULT: QueryResult = { rows: [], rowCount: 0 };

/** What one borrower has done with its connection, whether through the pool or the driver's own API. */
export class Session implements Borrow {
  readonly engine: Engine;
  readonly entry: Entry;
  readonly isSetUp: boolean;
  ended = false;
  /** Something ran that is not known to be harmless. */
  dirty = false;
  /** A SET TRANSACTION has run, and no COMMIT or ROLLBACK has used it up. */
  modePending = false;
  changedSchema = false;
  onlyChangedSession = false;
  /** What is now running may take effect, so an early release must not cut it off. */
  mustFinish = false;
  lastStatement: Statement | undefined;
  /** The innermost open `transaction()`. */
  frame: Frame | undefined;
  /** The first error since the transaction was last known to be sound. */
  failure: { readonly error: unknown } | undefined;
  #startedInTransaction = false;
  /** Stands in for `driver.state`. */
  #sawBegin = false;
  #runner: Runner | undefined;
  #handle: unknown;
  #undo: (() => void)[] | undefined;
  #uses = 0;
  #lastUse: { count: number; awakeMs: number } | undefined;

  constructor(engine: Engine, entry: Entry, isSetUp = false) {
    this.engine = engine;
    this.entry = entry;
    this.isSetUp = isSetUp;
  }

  /** Made on first use: a borrower of the driver's own API needs none. */
  get runner(): Runner {
    return (this.#runner ??= new Runner(this.engine, this.entry, (job) => this.#send(job)));
  }

  get handle(): unknown {
    const { driver } = this.engine;
    if (this.ended) throw this.refusal();
    if (driver.expose !== undefined) return (this.#handle ??= driver.expose(this.entry.connection, this));
    this.markDirty();
    return this.entry.connection;
  }

  run(request: Request, limits?: Limits): Promise<QueryResult> {
    if (this.ended) return Promise.reject(this.refusal());
    this.#note(request);
    return this.runner.run(request, limits);
  }

  announce(text: string, values?: readonly unknown[], native?: unknown): QueryRequest {
    const request = new Request(this.engine, text, Array.isArray(values) ? values.slice() : values, native);
    this.#note(request);
    return request;
  }

  afterRollback({ inTransaction, statement }: QueryRequest): Error | undefined {
    return this.failure !== undefined && inTransaction && statement.kind !== 'end'
      ? this.rolledBack()
      : undefined;
  }

  leftOpen(): Error | undefined {
    // With autocommit off even a read opens a transaction, but its rollback loses nothing.
    if (this.lastStatement?.kind === 'read' || !this.inTransaction()) return undefined;
    const message = `this statement left a transaction open, which was rolled back. ${this.engine.policy.sessionAdvice}`;
    return this.engine.error('POOL_SESSION_STATEMENT', message);
  }

  refusal(): Error {
    return this.engine.leaseEnded(this.entry);
  }

  markDirty(): void {
    this.dirty = this.mustFinish = true;
    this.onlyChangedSession = false;
    this.#uses++;
  }

  discard(): void {
    this.entry.evictReason ??= 'requested';
  }

  onEnd(undo: () => void): void {
    (this.#undo ??= []).push(undo);
  }

  undoClientChanges(): void {
    for (let undo; (undo = this.#undo?.pop());) undo();
  }

  noteFailure(error: unknown): void {
    this.failure ??= { error };
  }

  state(): ConnectionState {
    const { entry } = this;
    if (entry.isClosed() || entry.evictReason === 'lost') return 'dead';
    return this.engine.driver.state?.(entry.connection) ?? (this.#sawBegin ? 'transaction' : 'idle');
  }

  inTransaction(): boolean {
    const state = this.state();
    return state === 'transaction' || state === 'failed';
  }

  isWorking(): boolean {
    const state = this.state();
    return this.#runner?.busy === true || state === 'busy' || state === 'streaming';
  }

  /** Waits for all that was started, after which `state` is exact. */
  async settled(limits?: Limits): Promise<void> {
    await this.runner.run(undefined, limits);
  }

  /** For how long the borrower has done nothing, as far as repeated calls have seen. */
  unusedMs(awakeMs: number): number {
    const count = this.#uses + (this.engine.driver.traffic?.(this.entry.connection) ?? 0);
    if (this.#lastUse?.count !== count || this.#runner?.busy || this.state() === 'busy')
      this.#lastUse = { count, awakeMs };
    return awakeMs - this.#lastUse.awakeMs;
  }

  /** The error for a transaction that the server has ended or doomed on its own. */
  rolledBack(): Error {
    const message =
      'the transaction was rolled back after an earlier error (see cause); none of it was committed.';
    return this.engine.error('POOL_TRANSACTION_ROLLED_BACK', message, this.failure?.error);
  }

  #note(request: Request): void {
    const { statement } = request;
    this.engine.survey.review(statement);
    const { kind } = statement;
    const state = this.state();
    if (!this.#runner?.busy && state !== 'busy' && state !== 'streaming') {
      this.mustFinish = false;
      this.#startedInTransaction = state === 'transaction' || state === 'failed';
    }
    // Cutting off a write inside a transaction loses nothing: the release rolls it back anyway.
    this.mustFinish ||= kind !== 'read' && !(kind === 'write' && this.#startedInTransaction);
    request.inTransaction = this.frame?.open === true || this.frame?.outer !== undefined;
    // A changed session may parse the same text differently.
    if (this.dirty || this.entry.keepsChanges) request.prepare = false;
    this.dirty ||= !statement.harmless || this.engine.survey.outdated;
    if (kind === 'other' && !this.isSetUp) this.changedSchema ||= /\b(create|alter)\b/i.test(statement.text);
    if (kind === 'session' || kind === 'end') this.modePending = kind === 'session';
    this.onlyChangedSession =
      (this.#uses === 0 || this.onlyChangedSession) && this.#onlyChangesSession(statement);
    if (kind === 'begin' || kind === 'end') this.#sawBegin = kind === 'begin';
    if (kind === 'listen' && this.entry.holder === 'lease') this.entry.holder = 'long-lived';
    this.lastStatement = statement;
    this.#uses++;
    this.entry.aliveAt = this.engine.clock.recent();
  }

  #onlyChangesSession({ kind, harmless, text }: Statement): boolean {
    if (harmless || this.engine.policy.setUpHook === undefined) return false;
    if (kind !== 'write') return kind === 'session' || (kind === 'listen' && this.entry.holder === 'query');
    const called = /^\s*select\s+(\w+)\s*\(/i.exec(text)?.[1]?.toLowerCase();
    return this.engine.driver.dialect?.syntax.sessionFunctions?.includes(called ?? '') === true;
  }

  #send(job: Job): Promise<QueryResult> {
    const { engine, entry } = this;
    const { request } = job;
    if (request === undefined) return this.#settle().then(() => NO_RESULT);
    if (entry.isClosed() || entry.evictReason === 'lost') throw engine.connectionLost(entry);
    if (this.failure !== undefined && request.inTransaction) {
      // Some servers end the transaction on an error. What followed would then commit by itself.
      const state = this.state();
      const refusal = state === 'idle' ? this.afterRollback(request) : undefined;
      if (refusal !== undefined) throw refusal;
      if (state === 'settling') {
        return this.#settle().then(() => (job.answered ? NO_RESULT : this.#send(job)));
      }
    }
    return engine.statements.capability().query(entry.connection, request);
  }

  async #settle(): Promise<void> {
    const state = this.state();
    if (state === 'busy' || state === 'settling') await this.engine.driver.settle?.(this.entry.connection);
  }
}
