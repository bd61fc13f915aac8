import type { Borrow, QueryRequest } from '../driver.js';
import { ignore } from '../errors.js';
import { ActiveBorrow, leaseEnded, type BorrowFrame } from './borrow.js';
import type { HandleUse } from './borrower.js';
import { HandleTimeouts } from './handle-timeouts.js';
import { reportQuery } from './report.js';
import { Request } from './request.js';
import { checkStandsAlone } from './session-statements.js';
import type { Session } from './session.js';

/** A borrow as the driver's handle sees it. It follows the statements that bypass the pool's own queue. */
export class HandleBorrow implements Borrow, HandleUse {
  handle: unknown = undefined;
  /** A `#` member keeps the connection out of `inspect`. Once a statement has been sent, it is the borrow. */
  #owner: Session | ActiveBorrow;
  private readonly turn: number;
  /** Statements whose end has not been reported. */
  #pending: Set<Request> | undefined;
  /** Something was called whose end nobody reports. */
  private untracked = false;
  private onAnswered: (() => void) | undefined = undefined;
  private timeouts: HandleTimeouts | undefined = undefined;

  constructor(owner: Session | ActiveBorrow, turn: number) {
    this.#owner = owner;
    this.turn = turn;
  }

  get ended(): boolean {
    const owner = this.#owner;
    return owner instanceof ActiveBorrow ? owner.ended : owner.entry.turn !== this.turn;
  }

  get isSetUp(): boolean {
    return this.#owner instanceof ActiveBorrow && this.#owner.isSetUp;
  }

  refusal(): Error {
    const owner = this.#owner;
    return leaseEnded(owner instanceof ActiveBorrow ? owner.session : owner);
  }

  /** A method, which `inspect` does not call. Throws if the lease ended before it had a borrow. */
  private borrow(): ActiveBorrow {
    if (this.#owner instanceof ActiveBorrow) return this.#owner;
    if (this.ended) throw this.refusal();
    return (this.#owner = ActiveBorrow.on(this.#owner));
  }

  announce(text: string, values?: readonly unknown[], native?: unknown): QueryRequest {
    return this.admit(this.request(text, values, native), this.borrow().frame, true);
  }

  announceStream(text: string): QueryRequest {
    return this.admit(this.request(text), this.borrow().frame, false);
  }

  request(text: string, values?: readonly unknown[], native?: unknown): Request {
    const borrow = this.borrow();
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
    const borrow = this.borrow();
    const { context, session } = borrow;
    const { clock, config, events } = context.env;
    if (borrow.isOneStatement) checkStandsAlone(context, request);
    borrow.admit(request, frame, true);
    // A handle cannot wait. The driver keeps the order, and a failure closes the connection.
    session.useSettings(request.settings)?.catch(ignore);
    (this.#pending ??= new Set()).add(request);
    request.onSend?.();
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

  finished(request: QueryRequest, failure: unknown, rowCount?: number): unknown {
    const borrow = this.borrow();
    if (!(request instanceof Request))
      throw new TypeError('finished() takes the request that announce() gave.');
    let error = failure ?? undefined;
    if (error === undefined) borrow.succeeded(request);
    else borrow.failed(error);
    error = this.timeouts?.finish(request) ?? error;
    if (error === undefined && borrow.isOneStatement) error = borrow.leftOpen(request);
    if (request.sentAt !== undefined)
      request.inCaller(() => reportQuery(borrow.context, request, error, rowCount));
    this.#pending?.delete(request);
    if (!this.isAwaited) this.onAnswered?.();
    return error;
  }

  afterRollback(request: QueryRequest): Error | undefined {
    return this.borrow().afterRollback(request);
  }

  limitToOneStatement(): void {
    this.borrow().isOneStatement = true;
  }

  markDirty(): void {
    this.untracked = true;
    this.borrow().noteUnknownUse();
  }

  discard(): void {
    const owner = this.#owner;
    if (owner instanceof ActiveBorrow) owner.session.entry.retire('requested');
    else if (!this.ended) owner.entry.retire('requested');
  }

  onEnd(undo: () => void): void {
    if (this.ended) undo();
    else this.borrow().onEnd(undo);
  }

  get isAwaited(): boolean {
    // After a failure, what still runs is more likely a statement that the driver has timed out.
    return Boolean(this.#pending?.size) || (this.untracked && this.borrow().failure === undefined);
  }

  requestsUnderWay(): readonly QueryRequest[] {
    return [...(this.#pending ?? [])];
  }

  get isCancelling(): boolean {
    return this.timeouts?.cancelling !== undefined;
  }

  async untilAnswered(): Promise<void> {
    const answered = new Promise<void>((resolve) => (this.onAnswered = resolve));
    if (this.isAwaited) await Promise.race([answered, this.borrow().session.settle()]);
    await this.timeouts?.cancelling;
  }
}

export function handleBorrowOf(borrow: ActiveBorrow): HandleBorrow {
  const { handleUse, session } = borrow;
  return handleUse instanceof HandleBorrow
    ? handleUse
    : (borrow.handleUse = new HandleBorrow(borrow, session.entry.turn));
}

/** `lease.connection`. */
export function handleOf(borrow: ActiveBorrow): unknown {
  const { driver } = borrow.context.env;
  const { connection } = borrow.session.entry;
  if (borrow.ended) throw borrow.refusal();
  const use = handleBorrowOf(borrow);
  if (driver.expose !== undefined) return (use.handle ??= driver.expose(connection, use));
  use.markDirty();
  return connection;
}

/** The same for a lease that has not ended. It makes no borrow until the handle needs one. */
export function handleOfLease(session: Session): unknown {
  const { driver } = session.context.env;
  const { connection, turn } = session.entry;
  if (session.borrower === undefined && driver.expose !== undefined) {
    if (session.unusedHandle !== undefined) return session.unusedHandle.handle;
    const use = (session.unusedHandle = new HandleBorrow(session, turn));
    return (use.handle = driver.expose(connection, use));
  }
  const needsNoCare =
    driver.expose === undefined && (driver.session ?? driver.status ?? driver.queries) === undefined;
  return needsNoCare ? connection : handleOf(ActiveBorrow.on(session));
}
