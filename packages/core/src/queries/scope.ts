import type { QueryResult } from '../driver.js';
import type { Queryable } from '../lease.js';
import type { TransactionOptions } from '../options.js';
import { checkCallOptions } from '../resolve-options.js';
import { limitsOf, type Limits } from './limits.js';
import { parseRequest } from './request.js';
import type { Session } from './session.js';
import { transact, type Frame } from './transaction.js';

/** The `Queryable` of a session, or of one transaction in it. */
export class SessionScope implements Queryable {
  readonly #session: Session;
  readonly #frame: Frame | undefined;

  constructor(session: Session, frame?: Frame) {
    this.#session = session;
    this.#frame = frame;
  }

  get connection(): unknown {
    this.#checkOpen();
    return this.#session.handle;
  }

  async query<Row>(query: unknown, values?: unknown, options?: unknown): Promise<QueryResult<Row>> {
    const session = this.#session;
    const request = parseRequest(session.engine, query, values, options);
    const { kind } = request.statement;
    this.#checkOpen();
    if (session.frame !== undefined && (kind === 'begin' || kind === 'end')) {
      throw this.#misuse(
        'transaction() begins and ends its own transaction: return to commit, throw to roll back.',
      );
    }
    return (await session.run(request, this.#limits(request.options))) as QueryResult<Row>;
  }

  async transaction<T>(
    work: (tx: Queryable) => Promise<T> | T,
    options: TransactionOptions = {},
  ): Promise<T> {
    const session = this.#session;
    const checked = checkCallOptions('transaction', options, session.engine.settings.name);
    this.#checkOpen();
    return await inTransaction(session, work, checked, this.#limits(checked), this.#frame);
  }

  #limits(options: TransactionOptions | undefined): Limits | undefined {
    const outer = this.#frame?.limits;
    return options === undefined ? outer : limitsOf(options, this.#session.engine.clock.now(), outer);
  }

  #checkOpen(): void {
    if (this.#session.ended) throw this.#session.refusal();
    if (this.#frame?.open === false)
      throw this.#misuse('this transaction has ended. Await all of its work inside it.');
  }

  #misuse(message: string): Error {
    return this.#session.engine.error('POOL_TRANSACTION_MISUSE', message);
  }
}

export function inTransaction<T>(
  session: Session,
  work: (tx: Queryable) => Promise<T> | T,
  options: TransactionOptions,
  limits: Limits | undefined,
  caller?: Frame,
): Promise<T> {
  return transact(session, (frame) => work(new SessionScope(session, frame)), options, limits, caller);
}
