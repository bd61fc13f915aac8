import type { Statement } from '@pool/core';
import { isPlainRead } from '@pool/core/adapter';
import type { Link } from './internals.js';
import type { Ask } from './requests.js';

/** Knows whether the server has a transaction open, and tells of each rollback. */
export class TransactionState {
  /** SQL Server reports each transaction's start and end. Some servers that speak its protocol do not. */
  reported = false;
  rollbacks = 0;
  readonly #link: Link;
  readonly #ask: Ask;
  readonly #onRollback: () => void;
  #counted = false;

  constructor(link: Link, ask: Ask, onRollback: () => void) {
    this.#link = link;
    this.#ask = ask;
    this.#onRollback = onRollback;
    link.on('rollbackTransaction', () => this.#rolledBack());
  }

  get open(): boolean {
    return this.reported ? this.#link.inTransaction === true : this.#counted;
  }

  /** Follows a BEGIN of the adapter's own. */
  began(): void {
    this.#counted = true;
  }

  /** Follows every request. A trigger can end a transaction, so only a plain read needs no count. */
  async update(statement: Statement | undefined, succeeded: boolean): Promise<void> {
    if (this.reported || (succeeded && (statement === undefined || isPlainRead(statement)))) return;
    const wasOpen = this.#counted;
    this.#counted = Number((await this.#ask('select @@trancount as n'))?.n) > 0;
    if (wasOpen && !this.#counted && !(succeeded && statement?.kind === 'commit')) this.#rolledBack();
  }

  #rolledBack(): void {
    this.#counted = false;
    this.rollbacks++;
    this.#onRollback();
  }
}
