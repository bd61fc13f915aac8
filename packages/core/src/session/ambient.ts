import type { QueryResult, SessionSettings } from '../driver.js';
import type { TransactionOptions } from '../options.js';
import { checkCallOptions } from '../resolve-options.js';
import type { BorrowFrame } from './borrow.js';
import { findFrame } from './frame.js';
import { handleOf } from './handle-borrow.js';
import { JoinedBorrow } from './joined-borrow.js';
import type { Lease, Queryable } from './queryable.js';
import { reportFailure, reportQuery } from './report.js';
import { parseRequest, type Request } from './request.js';
import { checkOpen, inScope, limitsIn, runIn, streamIn } from './scope.js';
import { mergeSettings } from './settings.js';
import { transact } from './transaction.js';

/** `pool.query` inside an ambient transaction. */
export function queryInAmbient(frame: BorrowFrame, request: Request): Promise<QueryResult> {
  const { borrow } = frame;
  const { kind, leavesTransaction } = request.statement;
  checkOpen(borrow, frame);
  if (leavesTransaction !== undefined)
    throw borrow.context.misuse('this statement would begin or end a transaction inside an ambient one.');
  // Outside a test, a failed query leaves the next one unharmed. A savepoint makes it so in a test too.
  const needsSavepoint = frame.isRehearsal && (kind === 'read' || kind === 'write');
  if (!needsSavepoint) return runIn(borrow, frame, request);
  const call = {
    options: {},
    limits: frame.limits,
    settings: request.settings,
    caller: frame,
    knowsCaller: true,
  };
  return transact(borrow, (inner) => runIn(borrow, inner, request), call);
}

/** `pool.transaction` inside an ambient transaction. */
export function transactInAmbient<T>(
  frame: BorrowFrame,
  work: (tx: Queryable) => Promise<T> | T,
  options: TransactionOptions,
  settings: SessionSettings | undefined,
): Promise<T> {
  const { borrow } = frame;
  checkOpen(borrow, frame);
  const limits = limitsIn(borrow, frame, options);
  return transact(borrow, inScope(work), { options, limits, settings, caller: frame, knowsCaller: true });
}

/** What `pool.acquire` gives inside an ambient transaction. */
export class JoinedLease implements Lease {
  readonly #borrow: JoinedBorrow;
  readonly #joined: BorrowFrame;
  readonly #settings: SessionSettings | undefined;
  #handle: unknown;

  constructor(frame: BorrowFrame, settings: SessionSettings | undefined) {
    this.#borrow = new JoinedBorrow(frame, settings);
    this.#joined = frame;
    this.#settings = settings;
  }

  get connection(): unknown {
    const host = this.#joined.borrow;
    if (this.#borrow.ended) throw this.#borrow.refusal();
    this.#handle ??= host.context.env.driver.expose?.(host.session.entry.connection, this.#borrow);
    return this.#handle ?? handleOf(host);
  }

  async query<Row>(query: unknown, values?: unknown, options?: unknown): Promise<QueryResult<Row>> {
    const { context } = this.#joined.borrow;
    const request = this.#request(query, values, options);
    try {
      const result = await runIn(this.#joined.borrow, this.#frame(), request);
      reportQuery(context, request, undefined, result.rowCount);
      return result as QueryResult<Row>;
    } catch (error) {
      this.#borrow.failed(request, error);
      throw reportFailure(context, request, error);
    }
  }

  stream<Row>(query: unknown, values?: unknown, options?: unknown): AsyncIterableIterator<Row> {
    return streamIn(this.#joined.borrow, this.#frame(), () => this.#request(query, values, options));
  }

  async transaction<T>(work: (tx: Queryable) => Promise<T> | T, given: TransactionOptions = {}): Promise<T> {
    const { env } = this.#joined.borrow.context;
    const options = checkCallOptions('transaction', given, env.config.name);
    if (this.#borrow.ended) throw this.#borrow.refusal();
    const settings = mergeSettings(env, this.#settings, options.settings);
    return await transactInAmbient(this.#innermost(), work, options, settings);
  }

  release(): void {
    this.#borrow.release();
  }

  /** The connection is not this borrower's to close. */
  evict(): void {
    this.release();
  }

  [Symbol.dispose](): void {
    this.release();
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.release();
    return Promise.resolve();
  }

  #request(query: unknown, values: unknown, options: unknown): Request {
    const { context } = this.#joined.borrow;
    const request = parseRequest(context, query, values, options);
    request.settings = mergeSettings(context.env, this.#settings, request.options?.settings);
    return this.#borrow.translate(request);
  }

  #frame(): BorrowFrame {
    return this.#borrow.frame === this.#joined ? this.#innermost() : this.#borrow.frame;
  }

  #innermost(): BorrowFrame {
    return findFrame((frame) => frame.borrow === this.#joined.borrow && frame.open) ?? this.#joined;
  }
}
