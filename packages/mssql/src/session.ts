import type { EventEmitter } from 'node:events';
import type { ConnectionState, ConnectionWatcher, QueryRequest } from '@pool/core';
import { errorField, ignore, untilAborted } from '@pool/core/adapter';
import mssql from 'mssql';
import { EXPANSIONS } from './dialect.js';
import { isClosed, requestOn, type Link, type Operation, type Parent } from './internals.js';
import { openLink } from './open.js';
import { TransactionState } from './transaction-state.js';

/** One physical connection. tedious takes one request at a time and has no queue, so users take turns. */
export class MssqlSession {
  /** The settings that mssql's requests read, without any secret. */
  readonly config: mssql.config;
  readonly transaction: TransactionState;
  /** Hears the server's messages during the turn of a request from `lease.connection`. */
  audience: EventEmitter | undefined;
  /** The mssql Transactions that are open, which must learn of a rollback by anyone. */
  readonly transactionHolders = new Set<EventEmitter>();
  watcher: ConnectionWatcher | undefined;
  /** Cancels the pool's own query, whether it has been sent or not. */
  cancelQuery: (() => void) | undefined;
  /** The server has reported another database or language. */
  changed = false;
  readonly #link: Link;
  readonly #direct: Parent;
  #turns = 0;
  #lastTurn: Promise<unknown> = Promise.resolve();
  #operation: Operation | undefined;
  #pauses = 0;
  #rollbacks = 0;
  #settling: (() => void)[] = [];

  static async open(config: mssql.config, signal: AbortSignal): Promise<MssqlSession> {
    const session = new MssqlSession(await openLink(config, signal), config);
    await untilAborted(
      signal,
      () => session.destroy(),
      () => session.transaction.learnWhetherReported(),
    );
    return session;
  }

  private constructor(link: Link, config: mssql.config) {
    const { server, port, database, stream, parseJSON, arrayRowMode } = config;
    const plain = { server, stream: false, arrayRowMode: false, parseJSON };
    this.config = { server, port, database, stream, parseJSON, arrayRowMode };
    this.#link = link;
    this.#direct = {
      connected: true,
      config: plain,
      acquire: (_requester, callback) => callback(null, link, plain),
      release: ignore,
    };
    this.transaction = new TransactionState(link, (text) => this.#ask(text));

    for (const event of ['infoMessage', 'errorMessage'])
      link.on(event, (message: unknown) => this.audience?.emit(event, message));
    for (const event of ['databaseChange', 'languageChange']) link.on(event, () => (this.changed = true));
    link.on('rollbackTransaction', () => {
      this.#rollbacks++;
      for (const holder of this.transactionHolders) holder.emit('rollbackTransaction');
    });
    // tedious reports `end` before the `error` that says why, and sometimes no error at all.
    let cause: unknown;
    link.socket.prependListener('error', (error) => (cause ??= error));
    link.on('error', (error: unknown) => this.watcher?.lost(cause ?? error));
    link.on('end', () => this.watcher?.lost(cause ?? connectionClosed()));
  }

  /** Not a getter, which `inspect` could follow to the password. */
  link(): Link {
    return this.#link;
  }

  get state(): ConnectionState {
    if (isClosed(this.#link)) return 'dead';
    if (this.#turns > 0) return this.#operation?.paused === true ? 'streaming' : 'busy';
    return this.transaction.open ? 'transaction' : 'idle';
  }

  get traffic(): number {
    const { bytesRead, bytesWritten } = this.#link.socket;
    return bytesRead + bytesWritten + this.#pauses;
  }

  /** Gives `work` the link to itself. When the promise settles, the transaction state is exact. */
  inTurn<T>(request: QueryRequest | undefined, work: () => Promise<T>): Promise<T> {
    const take = () => this.#takeTurn(request, work);
    const turn = this.#turns++ === 0 ? take() : this.#lastTurn.then(take);
    this.#lastTurn = turn.then(ignore, ignore);
    return turn;
  }

  /** For use within a turn. */
  request(): mssql.Request {
    return requestOn(this.#direct);
  }

  /** Follows a request, for the rest of the turn, whose reader can pause it. */
  follow(operation: Operation): void {
    this.#operation = operation.on('pause', () => {
      this.#pauses++;
      this.#wake();
    });
  }

  async settle(): Promise<void> {
    while (this.state === 'busy') await new Promise<void>((resolve) => this.#settling.push(resolve));
  }

  /** Resolves when every turn that has been asked for is over. */
  async drained(): Promise<void> {
    await this.#lastTurn;
  }

  ask(text: string): Promise<unknown> {
    return this.inTurn(undefined, () => this.#ask(text));
  }

  /** One round trip, which also replays the login's SET options: the server keeps the isolation level. */
  reset(): Promise<void> {
    return this.inTurn(undefined, async () => {
      await new Promise<void>((resolve, reject) =>
        this.#link.reset((error) => (error ? reject(error) : resolve())),
      );
      this.transaction.wasReset();
    });
  }

  /** The attention travels on the same socket, and tedious awaits its answer, so it cannot come late. */
  cancel(): void {
    if (this.cancelQuery !== undefined) this.cancelQuery();
    else if (!isClosed(this.#link)) this.#link.cancel();
  }

  /** TDS has no goodbye. Unlike tedious's `close`, this lets a reply that has arrived be parsed first. */
  destroy(): void {
    this.#link.socket.destroy();
  }

  async close(): Promise<void> {
    const { socket } = this.#link;
    if (!socket.closed) await new Promise((resolve) => socket.destroy().once('close', resolve));
  }

  async #takeTurn<T>(request: QueryRequest | undefined, work: () => Promise<T>): Promise<T> {
    const statement = request?.statement;
    const rollbacks = this.#rollbacks;
    let succeeded = false;
    try {
      if (isClosed(this.#link)) throw connectionClosed();
      if (statement !== undefined) this.transaction.willRun(statement);
      const result = await work();
      succeeded = true;
      // A ROLLBACK at any depth ends the pool's transaction too, and what followed would commit by itself.
      if (this.#rollbacks > rollbacks && request?.inTransaction && !EXPANSIONS.has(request.statement.text))
        this.watcher?.failed(new mssql.TransactionError('A request rolled the transaction back.', 'EABORT'));
      return result;
    } catch (error) {
      // The link closed between the check above and mssql's send.
      throw errorField(error, 'code') === 'EINVALIDSTATE' && isClosed(this.#link)
        ? connectionClosed()
        : error;
    } finally {
      this.#operation = this.audience = undefined;
      // The request's own outcome stands, even if the session is lost right after it.
      await this.transaction.update(succeeded ? statement : undefined).catch(() => this.destroy());
      this.#turns--;
      this.#wake();
    }
  }

  async #ask(text: string): Promise<unknown> {
    const { recordsets } = await this.request().batch<Record<string, unknown>>(text);
    return Object.values(recordsets[0]?.[0] ?? {})[0];
  }

  #wake(): void {
    for (const resolve of this.#settling.splice(0)) resolve();
  }
}

function connectionClosed(): Error {
  return new mssql.ConnectionError('Connection lost - the socket is closed', 'ESOCKET');
}
