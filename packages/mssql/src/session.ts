import type { SessionUse, Statement } from '@pool/core';
import { ignore, isPlainRead } from '@pool/core/adapter';
import { orStop, setIsolation, type Begin } from './dialect.js';
import { resetLink, type Link } from './internals.js';
import { IsolationLevel } from './isolation.js';
import type { Ask } from './requests.js';
import { SessionContext } from './session-context.js';
import { SetUp } from './set-up.js';
import type { TransactionState } from './transaction-state.js';

/** The server refuses to reset a session that runs as another principal, and closes it. */
const IMPERSONATION = /\bexec(ute)?\s+as\b|\bsp_setapprole\b|\bsetuser\b/i;

/**
 * The server's state for one connection, and what has to be sent before the next request: a reset, the end of
 * a transaction's isolation level, and a BEGIN. TDS has no pipelining, so all three leave as one batch.
 */
export class Session {
  readonly context = new SessionContext();
  readonly isolation: IsolationLevel;
  readonly setUp = new SetUp();
  /** A BEGIN that the server has not answered yet. */
  begin: Begin | undefined;
  resetIsDue = false;
  /** Something has changed that no statement's text shows. */
  changed = false;
  readonly #link: Link;
  readonly #ask: Ask;
  readonly #transaction: TransactionState;
  readonly #atLogin: Baseline;
  #afterSetUp: Baseline | undefined;
  #mayImpersonate = false;
  #leftDatabase = false;

  constructor(link: Link, ask: Ask, transaction: TransactionState) {
    this.#link = link;
    this.#ask = ask;
    this.#transaction = transaction;
    this.isolation = new IsolationLevel(link.config.options.connectionIsolationLevel);
    this.#atLogin = this.#baseline();
    link.on('databaseChange', () => (this.changed = this.#leftDatabase = true));
    link.on('languageChange', () => (this.changed = true));
  }

  /** Follows every statement of a borrower or of `onConnect`. */
  ran(statement: Statement, lasts: boolean): void {
    if (this.#afterSetUp === undefined) this.setUp.record(statement, lasts);
    if (isPlainRead(statement)) return;
    if (statement.kind !== 'begin' && /\bisolation\b/i.test(statement.text)) {
      // Unlike in standard SQL, SET TRANSACTION outlasts the transaction.
      this.isolation.own = undefined;
      this.changed = true;
    }
    this.#mayImpersonate ||= IMPERSONATION.test(statement.text);
  }

  async finishSetUp(): Promise<void> {
    // Without the answer, resets are not done in the background.
    await this.isolation.learn(this.#ask).catch(ignore);
    this.#afterSetUp = this.#baseline();
    this.changed = false;
  }

  needsReset(use: SessionUse): boolean {
    return use !== 'reads' || this.changed || this.isolation.isReplaced;
  }

  /** False if a reset would leave the client encoding text for the wrong database. */
  get canReset(): boolean {
    return !this.#leftDatabase || this.#atLogin.collation !== undefined;
  }

  /** Leaves set-up undone. */
  async reset(): Promise<void> {
    this.resetIsDue = false;
    this.#returnTo(this.#atLogin);
    await resetLink(this.#link, '');
    this.changed = false;
  }

  /** Makes a reset with set-up due. Declines where that could fail, which the next borrower would feel. */
  planReset(): boolean {
    const baseline = this.#afterSetUp;
    if (baseline?.level === undefined || !this.setUp.replayable || this.#mayImpersonate || !this.canReset)
      return false;
    this.#returnTo(baseline);
    return (this.resetIsDue = true);
  }

  /** Whether something other than a BEGIN has to go before the next request. */
  get needsCleaning(): boolean {
    return this.resetIsDue || (this.isolation.isReplaced && !this.#transaction.open);
  }

  /** Sends all that is due. After a failure the session's state is unknown. */
  async catchUp(): Promise<void> {
    const { begin, resetIsDue } = this;
    this.resetIsDue = false;
    let text = resetIsDue ? this.setUp.text : this.#transaction.open ? '' : this.isolation.restore();
    if (begin !== undefined) text += await this.beginSql(begin);
    const sent = resetIsDue && (await resetLink(this.#link, text));
    if (!sent && text !== '') await this.#ask(text);
    if (resetIsDue) this.changed = false;
    if (begin === undefined) return;
    this.begin = undefined;
    this.#transaction.began();
  }

  /** The SQL of a BEGIN, which a statement may follow on the same line. */
  async beginSql({ level }: Begin): Promise<string> {
    // A server that does not report transactions may lack THROW as well.
    const text = this.#transaction.reported ? orStop('begin transaction') : 'begin transaction; ';
    if (level === undefined) return text;
    await this.willBeginAt(level);
    return `${setIsolation(level)} ${text}`;
  }

  async willBeginAt(level: number): Promise<void> {
    await this.isolation.learn(this.#ask);
    this.isolation.willBeginAt(level);
  }

  #baseline(): Baseline {
    return { level: this.isolation.own, collation: this.#link.databaseCollation };
  }

  #returnTo({ level, collation }: Baseline): void {
    this.isolation.wasReset(level);
    this.context.wasReset();
    this.changed = false;
    // The server goes back to the login's database, and leaves it to the client to go back to its collation.
    if (collation !== undefined) this.#link.databaseCollation = collation;
  }
}

/** What the client knows of a clean session. */
interface Baseline {
  readonly level: number | undefined;
  readonly collation: unknown;
}
