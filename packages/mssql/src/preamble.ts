import type { QueryRequest, SessionSettings } from '@pool/core';
import { dialect, type Begin } from './dialect.js';
import { isReadOnlyContext, rolledBack } from './errors.js';
import type { Ask } from './requests.js';
import type { Session } from './session.js';
import type { TransactionState } from './transaction-state.js';
import type { Turn } from './turn.js';

interface Wire {
  readonly ask: Ask;
  /** Sends the reset and BEGIN that are due. If that fails, the connection is closed. */
  catchUp(): Promise<void>;
  destroy(): void;
}

/** Sees to it that a request runs on a clean session, inside its transaction and with its settings, or not at all. */
export class Preamble {
  readonly #session: Session;
  readonly #transaction: TransactionState;
  readonly #wire: Wire;
  /** The count of rollbacks when the pool's present transaction was first seen. */
  #rollbacksBefore: number | undefined;

  constructor(session: Session, transaction: TransactionState, wire: Wire) {
    this.#session = session;
    this.#transaction = transaction;
    this.#wire = wire;
  }

  /** The BEGIN goes ahead of whatever is sent next. */
  begin(begin: Begin): void {
    this.#session.begin = begin;
    this.#rollbacksBefore = undefined;
  }

  /** Sends what has to go before a request, or hands it to the request as its prefix. Gives the work to run. */
  async prepare<T>(turn: Turn, settings: SessionSettings, work: () => Promise<T>): Promise<() => Promise<T>> {
    const session = this.#session;
    const { request } = turn;
    session.context.want(settings);
    if (request !== undefined) this.#checkTransaction(request);
    const needsContext = request !== undefined && !turn.isControl && session.context.isDue;
    const carriesBegin =
      turn.takesBegin && this.#transaction.reported && !needsContext && !session.needsCleaning;
    if (session.begin !== undefined && carriesBegin) {
      turn.prefix = { text: await session.beginSql(session.begin) };
      return () => this.#withBegin(work);
    }
    if (session.needsCleaning || session.begin !== undefined) await this.#wire.catchUp();
    if (!needsContext) return work;

    const { ask } = this.#wire;
    const sql = await session.context.sql(session.setUp.maySetContext ? ask : undefined);
    if (Object.keys(sql.values ?? {}).length > turn.spareValues) {
      await this.#withContext(() => ask(sql.text, sql.values));
      return work;
    }
    turn.prefix = sql;
    return () => this.#withContext(work);
  }

  /**
   * A ROLLBACK at any depth ends the pool's transaction too. What followed would commit by itself or, if a
   * procedure has begun another transaction, without the work before it.
   */
  #checkTransaction({ inTransaction, statement }: QueryRequest): void {
    const { rollbacks, open } = this.#transaction;
    const belongs = inTransaction || statement.text === dialect.commit;
    this.#rollbacksBefore = belongs ? (this.#rollbacksBefore ?? rollbacks) : undefined;
    const isOpen = open || this.#session.begin !== undefined;
    if (rollbacks > (this.#rollbacksBefore ?? rollbacks) || (inTransaction && !isOpen)) throw rolledBack();
  }

  async #withBegin<T>(work: () => Promise<T>): Promise<T> {
    const transaction = this.#transaction;
    const { rollbacks } = transaction;
    let ran = false;
    try {
      const result = await work();
      ran = true;
      return result;
    } finally {
      // If the batch did not compile, none of it ran, and the BEGIN is still due.
      if (ran || transaction.open || transaction.rollbacks > rollbacks) this.#session.begin = undefined;
    }
  }

  async #withContext<T>(work: () => Promise<T>): Promise<T> {
    const { context } = this.#session;
    try {
      const result = await work();
      context.confirm();
      return result;
    } catch (error) {
      // A read-only key would also fail every later attempt to undo it.
      if (isReadOnlyContext(error)) {
        this.#session.changed = true;
        if (context.hasLeftovers) this.#wire.destroy();
      }
      throw error;
    }
  }
}
