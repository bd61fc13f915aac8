import type { PgConnection } from './connection.js';
import { unlessLost } from './server.js';
import { wordsOf } from './session/hidden-code.js';
import { STATE } from './session/set-up.js';
import type { Query } from './session/sources.js';

/** A session that the pool may not reset, as behind a pooler. Only a new connection undoes a change to it. */
export class PooledSession {
  readonly #connection: PgConnection;
  readonly #query: Query;
  #reportedAtStart = new Map<string, string>();
  /** Read only once the server is known to have code that may change it. */
  #stateAtStart: string | undefined = undefined;

  constructor(connection: PgConnection) {
    this.#connection = connection;
    this.#query = (text, values) => connection.rows(text, values);
  }

  /** Notes how set-up has left the session. Until the pooler has answered once, a question may wait for long. */
  async start(mayAsk: boolean): Promise<void> {
    const { reported, sender } = this.#connection;
    this.#reportedAtStart = new Map(reported);
    if (mayAsk && sender.server.hiddenCode.settings !== undefined && !sender.isTransactionPooled)
      this.#stateAtStart = await this.#readState().catch(unlessLost);
  }

  /** Whether the last borrow has changed the session, or `undefined` if the server has to be asked. */
  hasChanged(): boolean | undefined {
    const { sender, reported } = this.#connection;
    const { showedChange, ranUnknown, queries } = sender.cleanliness;
    const { hiddenCode } = sender.server;
    if (showedChange) return true;
    for (const [name, value] of reported) if (this.#reportedAtStart.get(name) !== value) return true;
    // Under transaction pooling a new connection would not undo what a function did.
    if (sender.isTransactionPooled) return false;
    if (queries === undefined) return true;
    if (!hiddenCode.isReadable) return ranUnknown;
    return !ranUnknown && hiddenCode.isHarmless(wordsOf(queries)) ? false : undefined;
  }

  async askIfChanged(): Promise<boolean> {
    const { sender } = this.#connection;
    const { ranUnknown, queries = new Set() } = sender.cleanliness;
    const { hiddenCode } = sender.server;
    try {
      const reach = await hiddenCode.reachOf(this.#query, wordsOf(queries), ranUnknown);
      if (reach !== 'listed') return reach === 'anything';
      return (await this.#readState()) !== this.#stateAtStart;
    } catch (error) {
      unlessLost(error);
      hiddenCode.refused();
      return ranUnknown;
    }
  }

  async #readState(): Promise<string> {
    const { settings = [] } = this.#connection.sender.server.hiddenCode;
    const rows = await this.#query(STATE, [[...settings, 'session_authorization', 'role']]);
    // A custom setting that was made for one transaction stays behind, empty.
    const held = rows.filter(([kind, name, value]) => kind !== 'setting' || value || !name?.includes('.'));
    return JSON.stringify(held.map(String).sort());
  }
}
