import type { Borrow, QueryRequest, SessionSettings } from '../driver.js';
import type { ActiveBorrow, BorrowFrame } from './borrow.js';
import { Frame } from './frame.js';
import { handleBorrowOf, type HandleBorrow } from './handle-borrow.js';
import { Request } from './request.js';
import { checkOpen } from './scope.js';
import { doomForFailedRollback, doomIfOthersWrote, markStart } from './shared-savepoints.js';

const ASKS_FOR_MODE = /\bisolation\b|\bread\s+only\b/i;

/** What is sent in place of a borrower's own transaction control. */
interface Replacement {
  readonly text: string;
  readonly onSend?: () => void;
  readonly rollsBack?: boolean;
}

/**
 * A borrow that was made inside an ambient transaction, and shares its connection. The borrower believes
 * that it has one to itself, so its own BEGIN, COMMIT and ROLLBACK become a savepoint.
 */
export class JoinedBorrow implements Borrow {
  readonly isSetUp = false;
  readonly #host: ActiveBorrow;
  readonly #handle: HandleBorrow;
  readonly #joined: BorrowFrame;
  readonly #settings: SessionSettings | undefined;
  readonly #undo: (() => void)[] = [];
  #savepoint: { readonly number: number; readonly frame: BorrowFrame } | undefined;
  #rollback: Request | undefined;
  #released = false;

  constructor(frame: BorrowFrame, settings: SessionSettings | undefined) {
    checkOpen(frame.borrow, frame);
    this.#host = frame.borrow;
    this.#handle = handleBorrowOf(frame.borrow);
    this.#joined = frame;
    this.#settings = settings;
    this.#host.onEnd(() => this.#undoClientChanges());
  }

  get ended(): boolean {
    return this.#released || this.#host.ended || !this.#joined.open;
  }

  /** The frame that its statements belong to. */
  get frame(): BorrowFrame {
    return this.#savepoint?.frame ?? this.#joined;
  }

  refusal(): Error {
    const { context } = this.#host;
    return this.#released
      ? context.env.error('POOL_LEASE_RELEASED', 'this lease was released. Acquire a new one.')
      : context.misuse('the ambient transaction that this connection belongs to has ended.');
  }

  announce(text: string, values?: readonly unknown[], native?: unknown): QueryRequest {
    return this.#admit(this.#handle.request(text, values, native), true);
  }

  announceStream(text: string): QueryRequest {
    return this.#admit(this.#handle.request(text), false);
  }

  #admit(given: Request, isTimed: boolean): Request {
    given.settings = this.#settings;
    return this.#handle.admit(this.translate(given), this.frame, isTimed);
  }

  /** Gives what to send in place of a request, and throws if nothing would keep the transaction whole. */
  translate(request: Request): Request {
    if (this.ended) throw this.refusal();
    const replacement = this.#replacementFor(request);
    if (replacement === undefined) return request;
    const { native, options, settings } = request;
    return Object.assign(this.#request(replacement, native), { options, settings });
  }

  /** Takes note of a request from `translate` that has failed. */
  failed(request: QueryRequest, error: unknown): void {
    if (request === this.#rollback) doomForFailedRollback(this.#host, error);
  }

  #request({ text, onSend, rollsBack }: Replacement, native?: unknown): Request {
    const request = new Request(this.#host.context, text, undefined, native);
    request.onSend = onSend;
    if (rollsBack) this.#rollback = request;
    return request;
  }

  #replacementFor({ statement }: Request): Replacement | undefined {
    const { context } = this.#host;
    const { kind, leavesTransaction, text } = statement;
    const nothing = { text: context.dialect.noOperation };
    const setsMode = (kind === 'begin' || kind === 'local') && ASKS_FOR_MODE.test(text);
    if (setsMode && !this.#joined.isRehearsal)
      throw context.misuse(
        'inside an ambient transaction, isolation and read-only mode belong to the outermost.',
      );
    if (kind === 'begin') return this.#savepoint === undefined ? this.#begin() : nothing;
    if (kind === 'commit' || kind === 'rollback') return this.#end(kind) ?? nothing;
    if (leavesTransaction !== undefined)
      throw context.misuse(
        'inside an ambient transaction, send BEGIN, COMMIT and ROLLBACK as statements of their own.',
      );
    return setsMode ? nothing : undefined;
  }

  #begin(): Replacement {
    const host = this.#host;
    const number = host.savepointStatements + 1;
    const frame = Object.assign(new Frame(host, this.#joined), { open: true, limits: this.#joined.limits });
    this.#savepoint = { number, frame };
    return { text: host.context.dialect.savepoint(`pool_joined_${number}`), onSend: () => markStart(frame) };
  }

  #end(kind: 'commit' | 'rollback'): Replacement | undefined {
    const host = this.#host;
    const { dialect } = host.context;
    if (this.#savepoint === undefined) return undefined;
    const { number, frame } = this.#savepoint;
    const name = `pool_joined_${number}`;
    this.#savepoint = undefined;
    if (kind === 'rollback' || host.status() === 'failed')
      return {
        text: dialect.rollbackToSavepoint(name),
        onSend: () => doomIfOthersWrote(frame),
        rollsBack: true,
      };
    // After any other savepoint statement it may be gone, or have another caller's inside it. Then it stays.
    const isAlone = host.savepointStatements === number && host.frame === this.#joined;
    const text = isAlone ? dialect.releaseSavepoint(name) : undefined;
    return text === undefined ? undefined : { text };
  }

  finished(request: QueryRequest, error: unknown, rowCount?: number): unknown {
    if (error !== undefined && error !== null) this.failed(request, error);
    return this.#handle.finished(request, error, rowCount);
  }

  afterRollback(request: QueryRequest): Error | undefined {
    return this.#host.afterRollback(request);
  }

  limitToOneStatement(): void {
    // Statements of an ambient transaction do share a session.
  }

  markDirty(): void {
    this.#handle.markDirty();
  }

  discard(): void {
    this.#handle.discard();
  }

  onEnd(undo: () => void): void {
    this.#undo.push(undo);
  }

  /** Rolls back a savepoint that was left open, as a release rolls back a transaction. */
  release(): void {
    const rollback = this.ended ? undefined : this.#end('rollback');
    this.#released = true;
    this.#undoClientChanges();
    if (rollback === undefined) return;
    const host = this.#host;
    const request = Object.assign(this.#request(rollback), { settings: this.#settings });
    new Promise((resolve) => resolve(host.run(request, undefined))).catch((error: unknown) =>
      this.failed(request, error),
    );
  }

  #undoClientChanges(): void {
    for (let undo; (undo = this.#undo.pop());) undo();
  }
}
