import type { EventEmitter } from 'node:events';
import type { ConnectionStatus, ConnectionWatcher, SessionSettings } from '@pool/core';
import { detached, errorField, ignore } from '@pool/core/adapter';
import type mssql from 'mssql';
import { canceled, connectionClosed } from './errors.js';
import { requestsOn, type Link, type Operation } from './internals.js';
import { Preamble } from './preamble.js';
import { askWith, type Ask, type OwnSql, type Row } from './requests.js';
import type { ServerSession } from './server-session.js';
import { Session } from './session.js';
import { TransactionState } from './transaction-state.js';
import { Turn } from './turn.js';

/** One physical connection. tedious takes one request at a time and has no queue, so requests take turns. */
export class Connection {
  /** The settings that mssql's requests read, without any secret. */
  readonly config: mssql.config;
  readonly transaction: TransactionState;
  readonly session: Session;
  readonly preamble: Preamble;
  readonly newRequest: () => mssql.Request;
  /** The mssql Transactions that are open, which must learn of a rollback by anyone. */
  readonly transactionHolders = new Set<EventEmitter>();
  /** For the requests that are made from now on. Those that wait for their turn keep theirs. */
  settings: SessionSettings = {};
  watcher: ConnectionWatcher | undefined;
  serverSession: ServerSession | undefined;
  readonly #link: Link;
  readonly #ask: Ask;
  readonly #turns: Turn[] = [];
  #lastTurn: Promise<unknown> = Promise.resolve();
  /** A reset that left with no request waiting for it. It never rejects. */
  #background: Promise<void> | undefined;
  #cause: unknown;
  #pauses = 0;
  #settling: (() => void)[] = [];

  constructor(
    link: Link,
    config: mssql.config,
    readonly isShared: boolean,
  ) {
    const { server, port, database, stream, parseJSON, arrayRowMode } = config;
    this.config = { server, port, database, stream, parseJSON, arrayRowMode };
    this.#link = link;
    this.newRequest = requestsOn(link, parseJSON);
    this.#ask = askWith(this.newRequest);
    this.transaction = new TransactionState(link, this.#ask, () => {
      for (const holder of this.transactionHolders) holder.emit('rollbackTransaction');
    });
    this.session = new Session(link, this.#ask, this.transaction);
    this.preamble = new Preamble(this.session, this.transaction, {
      ask: this.#ask,
      catchUp: () => this.#catchUp(),
      destroy: () => this.destroy(),
    });

    for (const event of ['infoMessage', 'errorMessage'])
      link.on(event, (message: unknown) => this.#turns[0]?.audience?.emit(event, message));
    // tedious reports `end` before the `error` that says why, and sometimes no error at all.
    link.socket.prependListener('error', (error) => (this.#cause ??= error));
    link.on('error', (error: unknown) => this.watcher?.lost(this.#cause ?? error));
    link.on('end', () => this.watcher?.lost(this.#cause ?? connectionClosed()));
  }

  /** Not a getter, which `inspect` could follow to the password. */
  link(): Link {
    return this.#link;
  }

  get isClosed(): boolean {
    return this.#link.socket.destroyed;
  }

  get status(): ConnectionStatus {
    if (this.isClosed) return 'dead';
    const [turn] = this.#turns;
    if (turn !== undefined) return turn.operation?.paused === true ? 'streaming' : 'busy';
    return this.session.begin !== undefined || this.transaction.open ? 'transaction' : 'idle';
  }

  get traffic(): number {
    const { bytesRead, bytesWritten } = this.#link.socket;
    return bytesRead + bytesWritten + this.#pauses;
  }

  /** Gives `work` the link to itself. When the promise settles, the transaction state is exact. */
  inTurn<T>(turn: Turn, work: () => Promise<T>): Promise<T> {
    const { settings } = this;
    const take = () => this.#take(turn, settings, work);
    const outcome = this.#turns.push(turn) === 1 ? take() : this.#lastTurn.then(take);
    this.#lastTurn = outcome.then(ignore, ignore);
    return outcome;
  }

  ask(text: string, values?: OwnSql['values']): Promise<Row | undefined> {
    return this.inTurn(new Turn(), () => this.#ask(text, values));
  }

  /** Follows a request, for the rest of its turn, whose reader can pause it. */
  follow(turn: Turn, operation: Operation): void {
    turn.operation = operation.on('pause', () => {
      this.#pauses++;
      this.#wake();
    });
  }

  async settle(): Promise<void> {
    while (this.status === 'busy') await new Promise<void>((resolve) => this.#settling.push(resolve));
  }

  /** Resolves when every turn that has been asked for is over. */
  async drained(): Promise<void> {
    await this.#lastTurn;
  }

  /** A borrower that is waiting gets until the end of this tick to add its BEGIN to the reset. */
  resetInBackground(): boolean {
    if (!this.session.planReset()) return false;
    detached(() =>
      setImmediate(() => {
        if (this.#turns.length > 0 || this.isClosed || !this.session.resetIsDue) return;
        const sending = (this.#background ?? Promise.resolve())
          .then(() => this.#catchUp())
          .catch(ignore)
          .then(() => {
            if (this.#background === sending) this.#background = undefined;
          });
        this.#background = sending;
      }),
    );
    return true;
  }

  cancel(): void {
    this.#turns[0]?.cancel();
  }

  /** TDS has no goodbye. Unlike tedious's `close`, this lets a reply that has arrived be parsed first. */
  destroy(): void {
    this.#link.socket.destroy();
  }

  async close(): Promise<void> {
    const { socket } = this.#link;
    if (!socket.closed) await new Promise((resolve) => socket.destroy().once('close', resolve));
  }

  async #take<T>(turn: Turn, settings: SessionSettings, work: () => Promise<T>): Promise<T> {
    const { session, transaction } = this;
    const statement = turn.request?.statement;
    let succeeded = false;
    let sent = false;
    try {
      if (this.#background !== undefined) await this.#background;
      if (this.isClosed) throw connectionClosed(this.#cause);
      const send = await this.preamble.prepare(turn, settings, work);
      if (turn.canceled) throw canceled();
      sent = true;
      const result = await send();
      succeeded = true;
      return result;
    } catch (error) {
      // The link closed between the check above and mssql's send.
      throw errorField(error, 'code') === 'EINVALIDSTATE' && this.isClosed
        ? connectionClosed(this.#cause)
        : error;
    } finally {
      turn.audience = turn.operation = turn.stop = undefined;
      if (sent && statement !== undefined) session.ran(statement, succeeded && turn.isBatch);
      // The request's own outcome stands, even if the session is lost right after it.
      if (sent && !this.isClosed) await transaction.update(statement, succeeded).catch(() => this.destroy());
      this.#turns.shift();
      this.#wake();
    }
  }

  async #catchUp(): Promise<void> {
    const { resetIsDue } = this.session;
    try {
      await this.session.catchUp();
    } catch (error) {
      if (resetIsDue && !this.isClosed) this.watcher?.resetFailed(error);
      this.#cause ??= error;
      this.destroy();
      throw connectionClosed(error);
    }
  }

  #wake(): void {
    for (const resolve of this.#settling.splice(0)) resolve();
  }
}
