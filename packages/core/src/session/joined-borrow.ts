import type { Borrow, QueryRequest, SessionSettings } from '../driver.js';
import { ignore } from '../errors.js';
import type { ActiveBorrow, BorrowFrame } from './borrow.js';
import { Frame } from './frame.js';
import { handleBorrowOf, type HandleBorrow } from './handle-borrow.js';
import { Request } from './request.js';
import { checkOpen } from './scope.js';
import { doomIfOthersWrote } from './transaction.js';

const ASKS_FOR_MODE = /\bisolation\b|\bread\s+only\b/i;

/** The number of the latest savepoint that a joined borrow has opened on each connection. */
const latestSavepoints = new WeakMap<ActiveBorrow, number>();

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
    const text = this.#replacementFor(request);
    if (text === undefined) return request;
    const { native, options, settings } = request;
    return Object.assign(new Request(this.#host.context, text, undefined, native), { options, settings });
  }

  #replacementFor({ statement }: Request): string | undefined {
    const { context } = this.#host;
    const { kind, leavesTransaction, text } = statement;
    const setsMode = (kind === 'begin' || kind === 'local') && ASKS_FOR_MODE.test(text);
    if (setsMode && !this.#joined.isRehearsal)
      throw context.misuse(
        'inside an ambient transaction, isolation and read-only mode belong to the outermost.',
      );
    if (kind === 'begin') return this.#savepoint === undefined ? this.#begin() : context.dialect.noOperation;
    if (kind === 'commit' || kind === 'rollback') return this.#end(kind) ?? context.dialect.noOperation;
    if (leavesTransaction !== undefined)
      throw context.misuse(
        'inside an ambient transaction, send BEGIN, COMMIT and ROLLBACK as statements of their own.',
      );
    return setsMode ? context.dialect.noOperation : undefined;
  }

  #begin(): string {
    const host = this.#host;
    const number = (latestSavepoints.get(host) ?? 0) + 1;
    const frame = Object.assign(new Frame(host, this.#joined), { open: true, writesBefore: host.writes });
    frame.limits = this.#joined.limits;
    latestSavepoints.set(host, number);
    this.#savepoint = { number, frame };
    return host.context.dialect.savepoint(`pool_joined_${number}`);
  }

  #end(kind: 'commit' | 'rollback'): string | undefined {
    const host = this.#host;
    const savepoint = this.#savepoint;
    if (savepoint === undefined) return undefined;
    const name = `pool_joined_${savepoint.number}`;
    this.#savepoint = undefined;
    if (kind === 'commit' && host.status() !== 'failed') {
      // Releasing it would release those that others have opened since.
      const isLatest = latestSavepoints.get(host) === savepoint.number && host.frame === this.#joined;
      return isLatest ? host.context.dialect.releaseSavepoint(name) : undefined;
    }
    doomIfOthersWrote(savepoint.frame);
    return host.context.dialect.rollbackToSavepoint(name);
  }

  finished(request: QueryRequest, error: unknown, rowCount?: number): unknown {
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
    const request = Object.assign(new Request(host.context, rollback), { settings: this.#settings });
    new Promise((resolve) => resolve(host.run(request, undefined)))
      .catch((error: unknown) => {
        host.doomed ??= host.context.env.error(
          'POOL_TRANSACTION_ROLLED_BACK',
          'a borrower left its transaction open, and that could not be rolled back by itself.',
          error,
        );
      })
      .catch(ignore);
  }

  #undoClientChanges(): void {
    for (let undo; (undo = this.#undo.pop());) undo();
  }
}
