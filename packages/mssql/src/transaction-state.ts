import type { Statement } from '@pool/core';
import { setIsolation } from './dialect.js';
import type { Link } from './internals.js';

/** Sends a batch within the current turn, and gives the first value that it returns. */
type Ask = (text: string) => Promise<unknown>;

const ASK_LEVEL = 'select transaction_isolation_level from sys.dm_exec_sessions where session_id = @@spid';

/** Knows whether a transaction is open, and ends a transaction's isolation level along with it. */
export class TransactionState {
  readonly #link: Link;
  readonly #ask: Ask;
  /** SQL Server reports each transaction's start and end. Some servers that speak its protocol do not. */
  #reported = false;
  #counted = false;
  /** The session's own level, unless a statement may have changed it. */
  #level: number | undefined;
  #levelToRestore: number | undefined;

  constructor(link: Link, ask: Ask) {
    this.#link = link;
    this.#ask = ask;
    this.wasReset();
  }

  get open(): boolean {
    return this.#reported ? this.#link.inTransaction : this.#counted;
  }

  async learnWhetherReported(): Promise<void> {
    this.#link.once('rollbackTransaction', this.#noteReport);
    await this.#ask('begin transaction; rollback transaction');
    this.#link.off('rollbackTransaction', this.#noteReport);
  }

  readonly #noteReport = (): void => {
    this.#reported = true;
  };

  wasReset(): void {
    this.#level = this.#link.config.options.connectionIsolationLevel;
    this.#levelToRestore = undefined;
  }

  /** On SQL Server, the level that a transaction begins at stays on the session. */
  async willBeginAt(level: number): Promise<void> {
    this.#level ??= Number(await this.#ask(ASK_LEVEL));
    if (level !== this.#level) this.#levelToRestore ??= this.#level;
  }

  /** Follows every request. `statement` is missing after a failure, and for the pool's own requests. */
  async update(statement: Statement | undefined): Promise<void> {
    const plain = statement?.harmless === true && (statement.kind === 'read' || statement.kind === 'write');
    if (!this.#reported && !plain) this.#counted = Number(await this.#ask('select @@trancount')) > 0;
    if (this.#levelToRestore === undefined || this.open) return;
    await this.#ask(setIsolation(this.#levelToRestore));
    this.#level = this.#levelToRestore;
    this.#levelToRestore = undefined;
  }

  willRun(statement: Statement): void {
    if (!statement.harmless && /\bisolation\b/i.test(statement.text)) this.#level = undefined;
  }
}
