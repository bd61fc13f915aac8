import type { QueryResult, SessionSettings } from '../driver.js';
import type { CallOptions, TransactionOptions } from '../options.js';
import { checkCallOptions } from '../resolve-options.js';
import type { ActiveBorrow, BorrowFrame } from './borrow.js';
import { findFrame } from './frame.js';
import { handleOf } from './handle-borrow.js';
import { heldHandle } from './held-handle.js';
import { limitsOf, type Limits } from './limits.js';
import type { Queryable } from './queryable.js';
import { reportFailure, reportQuery } from './report.js';
import { parseRequest, type Request } from './request.js';
import { mergeSettings } from './settings.js';
import { RowStream } from './stream.js';
import { transact } from './transaction.js';

/** The `Queryable` of a borrow, or of one transaction in it. */
export class Scope implements Queryable {
  readonly #borrow: ActiveBorrow;
  readonly #frame: BorrowFrame | undefined;
  readonly #settings: SessionSettings | undefined;

  constructor(borrow: ActiveBorrow, frame: BorrowFrame | undefined, settings: SessionSettings | undefined) {
    this.#borrow = borrow;
    this.#frame = frame;
    this.#settings = settings;
  }

  get connection(): unknown {
    const borrow = this.#borrow;
    checkOpen(borrow, this.#frame);
    if (borrow.behindCommit !== undefined) borrow.heldHandle ??= heldHandle(borrow, borrow.behindCommit);
    return borrow.heldHandle ?? handleOf(borrow);
  }

  async query<Row>(query: unknown, values?: unknown, options?: unknown): Promise<QueryResult<Row>> {
    const { context } = this.#borrow;
    const request = this.#request(query, values, options);
    try {
      const result = await runIn(this.#borrow, this.#frame, request);
      if (request.sentAt !== undefined) reportQuery(context, request, undefined, result.rowCount);
      return result as QueryResult<Row>;
    } catch (error) {
      throw reportFailure(context, request, error);
    }
  }

  stream<Row>(query: unknown, values?: unknown, options?: unknown): AsyncIterableIterator<Row> {
    return streamIn(this.#borrow, this.#frame, () => this.#request(query, values, options));
  }

  async transaction<T>(work: (tx: Queryable) => Promise<T> | T, given: TransactionOptions = {}): Promise<T> {
    const borrow = this.#borrow;
    const options = checkCallOptions('transaction', given, borrow.context.env.config.name);
    checkOpen(borrow, this.#frame);
    // A lease does not say where it is used, so the async context is asked.
    const caller = this.#frame ?? findFrame<ActiveBorrow>((frame) => frame.borrow === borrow && frame.open);
    const settings = this.#settingsFor(
      options,
      caller === undefined || this.#frame ? this.#settings : caller.settings,
    );
    const limits = limitsIn(borrow, caller, options);
    return await transact(borrow, inScope(work), {
      options,
      limits,
      settings,
      caller,
      knowsCaller: !this.#frame,
    });
  }

  #request(query: unknown, values: unknown, options: unknown): Request {
    const borrow = this.#borrow;
    const request = parseRequest(borrow.context, query, values, options);
    // A statement through the lease is part of whatever transaction is open on it.
    const settings =
      this.#frame === undefined && borrow.frame !== undefined ? borrow.frame.settings : this.#settings;
    request.settings = this.#settingsFor(request.options, settings);
    return request;
  }

  #settingsFor(
    options: CallOptions | undefined,
    base: SessionSettings | undefined,
  ): SessionSettings | undefined {
    return options?.settings === undefined
      ? base
      : mergeSettings(this.#borrow.context.env, base, options.settings);
  }
}

/** Turns a user's callback into one that takes a frame. */
export function inScope<T>(work: (tx: Queryable) => T): (frame: BorrowFrame) => T {
  return (frame) => work(new Scope(frame.borrow, frame, frame.settings));
}

export function checkOpen(borrow: ActiveBorrow, frame: BorrowFrame | undefined): void {
  // Work that outlives an ambient transaction never saw a lease, so it is told of the transaction.
  if (borrow.ended && frame?.ambientIn === undefined) throw borrow.refusal();
  if (frame !== undefined && (borrow.ended || !frame.open))
    throw borrow.context.misuse('this transaction has ended. Await all of its work inside it.');
}

export function limitsIn(
  { context }: ActiveBorrow,
  frame: BorrowFrame | undefined,
  options: CallOptions | undefined,
): Limits | undefined {
  return options === undefined ? frame?.limits : limitsOf(options, context.env.clock.now(), frame?.limits);
}

/** Queues a user's statement on a borrow. Throws if it must not run there. */
export function runIn(
  borrow: ActiveBorrow,
  frame: BorrowFrame | undefined,
  request: Request,
): Promise<QueryResult> {
  const { kind } = request.statement;
  checkOpen(borrow, frame);
  if (borrow.frame !== undefined && (kind === 'begin' || kind === 'commit' || kind === 'rollback')) {
    throw borrow.context.misuse(
      'transaction() begins and ends its own transaction: return to commit, throw to roll back.',
    );
  }
  return borrow.run(request, limitsIn(borrow, frame, request.options), frame ?? borrow.frame);
}

/** Reads the call's arguments now, but reports what is wrong with them to the reader of the rows. */
export function streamIn<Row>(
  borrow: ActiveBorrow,
  frame: BorrowFrame | undefined,
  read: () => Request,
): AsyncIterableIterator<Row> {
  return lazyRows(read, (request) => {
    checkOpen(borrow, frame);
    return new RowStream(borrow, request, limitsIn(borrow, frame, request.options), frame).rows();
  });
}

/** Calls `read` now, and `open` when the first row is asked for. */
export function lazyRows<Call, Row>(
  read: () => Call,
  open: (call: Call) => Promise<AsyncGenerator<Row>> | AsyncGenerator<Row>,
): AsyncIterableIterator<Row> {
  const call = new Promise<Call>((resolve) => resolve(read()));
  call.catch(() => undefined);
  let opening: Promise<AsyncGenerator<Row>> | undefined;
  let rows: AsyncGenerator<Row> | undefined;
  let left = false;
  // Not a generator itself: `yield*` would double the cost of each row.
  return {
    [Symbol.asyncIterator]() {
      return this;
    },
    next() {
      if (rows !== undefined) return rows.next();
      if (left) return Promise.resolve({ done: true, value: undefined });
      return (opening ??= call.then(open)).then((opened) => (rows = opened).next());
    },
    async return() {
      left = true;
      await opening?.then(
        (opened) => opened.return(undefined),
        () => undefined,
      );
      return { done: true, value: undefined };
    },
  };
}
