import { setIsolation } from './dialect.js';
import type { Ask } from './requests.js';

const ASK_LEVEL =
  'select transaction_isolation_level as n from sys.dm_exec_sessions where session_id = @@spid';

/** On SQL Server, the level that a transaction begins at stays on the session. This ends it with the transaction. */
export class IsolationLevel {
  /** The session's own level, or `undefined` if a statement may have changed it. */
  own: number | undefined;
  #replaced: number | undefined;

  constructor(own: number) {
    this.own = own;
  }

  /** True from the start of a transaction at another level, until `restore`. */
  get isReplaced(): boolean {
    return this.#replaced !== undefined;
  }

  async learn(ask: Ask): Promise<void> {
    this.own ??= Number((await ask(ASK_LEVEL))?.n);
  }

  /** Call `learn` first. */
  willBeginAt(level: number): void {
    if (level !== this.own) this.#replaced ??= this.own;
  }

  /** Gives the SQL that brings the session's own level back, which the caller must send. */
  restore(): string {
    if (this.#replaced === undefined) return '';
    const text = setIsolation(this.#replaced);
    this.wasReset(this.#replaced);
    return text;
  }

  wasReset(own: number | undefined): void {
    this.own = own;
    this.#replaced = undefined;
  }
}
