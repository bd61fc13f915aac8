import type { Borrow, QueryRequest } from '../driver.js';
import { ignore } from '../errors.js';
import type { ActiveBorrow, BorrowFrame, HandleUse } from './borrow.js';
import { HandleTimeouts } from './handle-timeouts.js';
import { reportQuery } from './report.js';
import { Request } from './request.js';
import { checkStandsAlone } from './session-statements.js';

/** A borrow as the driver's handle sees it. It follows the statements that bypass the pool's own queue. */
export class HandleBorrow implements Borrow, HandleUse {
  /** The one `#` member, which keeps the connection out of `inspect`. */
  readonly #borrow: ActiveBorrow;
  /** Statements whose end has not been reported. */
  private pending = 0;
  /** Something was called whose end nobody reports. */
  private untracked = false;
  private onAnswered: (() => void) | undefined = undefined;
  private timeouts: HandleTimeouts | undefined = undefined;

  constructor(borrow: ActiveBorrow) {
    this.#borrow = borrow;
  }

  get ended(): boolean {
    return this.#borrow.ended;
  }

  get isSetUp(): boolean {
    return this.#borrow.isSetUp;
  }

  refusal(): Error {
    return this.#borrow.refusal();
  }

  announce(text: string, values?: readonly unknown[], native?: unknown): QueryRequest {
    return this.admit(this.request(text, values, native), this.#borrow.frame, true);
  }

  announceStream(text: string): QueryRequest {
    return this.admit(this.request(text), this.#borrow.frame, false);
  }

  request(text: string, values?: readonly unknown[], native?: unknown): Request {
    const borrow = this.#borrow;
    const request = new Request(
      borrow.context,
      text,
      Array.isArray(values) ? values.slice() : values,
      native,
    );
    request.settings = borrow.frame === undefined ? borrow.settings : borrow.frame.settings;
    return request;
  }

  admit(request: Request, frame: BorrowFrame | undefined, isTimed: boolean): Request {
    const borrow = this.#borrow;
    const { context, session } = borrow;
    const { clock, config, events } = context.env;
    if (borrow.isOneStatement) checkStandsAlone(context, request);
    borrow.admit(request, frame, true);
    // A handle cannot wait. The driver keeps the order, and a failure closes the connection.
    session.useSettings(request.settings)?.catch(ignore);
    this.pending++;
    if (events.wantsQueries) {
      request.sentAt = clock.now();
      request.rememberCaller();
    }
    if (
      isTimed &&
      config.queryTimeoutMs !== Infinity &&
      request.statement.kind !== 'listen' &&
      !frame?.limits?.timed
    )
      (this.timeouts ??= new HandleTimeouts(session)).add(request);
    return request;
  }

  finished(given: QueryRequest, failure: unknown, rowCount?: number): unknown {
    const borrow = this.#borrow;
    const request = given as Request;
    let error = failure ?? undefined;
    if (error === undefined) borrow.succeeded(request);
    else borrow.failed(error);
    error = this.timeouts?.finish(request) ?? error;
    if (error === undefined && borrow.isOneStatement) error = borrow.leftOpen(request);
    if (request.sentAt !== undefined)
      request.inCaller(() => reportQuery(borrow.context, request, error, rowCount));
    this.pending--;
    if (!this.isAwaited) this.onAnswered?.();
    return error;
  }

  afterRollback(request: QueryRequest): Error | undefined {
    return this.#borrow.afterRollback(request);
  }

  limitToOneStatement(): void {
    this.#borrow.isOneStatement = true;
  }

  markDirty(): void {
    this.untracked = true;
    this.#borrow.noteUnknownUse();
  }

  discard(): void {
    this.#borrow.session.entry.retire('requested');
  }

  onEnd(undo: () => void): void {
    this.#borrow.onEnd(undo);
  }

  get isAwaited(): boolean {
    // After a failure, what still runs is more likely a statement that the driver has timed out.
    return this.pending > 0 || (this.untracked && this.#borrow.failure === undefined);
  }

  get isCancelling(): boolean {
    return this.timeouts?.cancelling !== undefined;
  }

  async untilAnswered(): Promise<void> {
    const answered = new Promise<void>((resolve) => (this.onAnswered = resolve));
    if (this.isAwaited) await Promise.race([answered, this.#borrow.session.settle()]);
    await this.timeouts?.cancelling;
  }
}

export function handleBorrowOf(borrow: ActiveBorrow): HandleBorrow {
  return (borrow.handleUse ??= new HandleBorrow(borrow)) as HandleBorrow;
}

/** `lease.connection`. */
export function handleOf(borrow: ActiveBorrow): unknown {
  const { driver } = borrow.context.env;
  const { connection } = borrow.session.entry;
  if (borrow.ended) throw borrow.refusal();
  if (driver.expose !== undefined)
    return (borrow.handle ??= driver.expose(connection, handleBorrowOf(borrow)));
  handleBorrowOf(borrow).markDirty();
  return connection;
}
