import { EventEmitter } from 'node:events';
import type { Borrow, QueryRequest } from '@pool/core';
import { deliver } from '@pool/core/adapter';
import mssql from 'mssql';
import {
  forgetReply,
  isClosed,
  type Done,
  type Link,
  type LinkOptions,
  type Operation,
} from './internals.js';
import type { MssqlSession } from './session.js';

interface Call {
  /** Its SQL, or SQL with the same effect. Without it the effect is unknown. */
  readonly text?: string | undefined;
  readonly isolationLevel?: number | undefined;
  readonly operation?: Operation;
  readonly done: Done;
  send(link: Link, done: Done): void;
}

/**
 * What one mssql Request, Transaction or PreparedStatement holds in place of the tedious connection.
 * It waits its turn, hears only the answers to its own requests, and sends nothing after the borrow.
 */
export class Channel extends EventEmitter {
  readonly #session: MssqlSession;
  readonly #borrow: Borrow;
  readonly #oneShot: boolean;
  #canceled = false;
  #rolledBack = false;

  /** `oneShot` says that the borrow ends with the first request. */
  constructor(session: MssqlSession, borrow: Borrow, oneShot: boolean) {
    super();
    this.#session = session;
    this.#borrow = borrow;
    this.#oneShot = oneShot;
  }

  get config(): { options: Pick<LinkOptions, 'useUTC' | 'tdsVersion'> } {
    const { useUTC, tdsVersion } = this.#session.link().config.options;
    return { options: { useUTC, tdsVersion } };
  }

  /** How mssql says that it no longer knows the connection's state. */
  set hasError(failed: boolean) {
    if (failed && !this.#borrow.ended) this.#borrow.discard();
  }

  execSql(request: Operation): void {
    this.#operate(request, request.sqlTextOrProcedure, (link) => link.execSql(request));
  }

  execSqlBatch(request: Operation): void {
    this.#operate(request, request.sqlTextOrProcedure, (link) => link.execSqlBatch(request));
  }

  callProcedure(request: Operation): void {
    this.#operate(request, undefined, (link) => link.callProcedure(request));
  }

  newBulkLoad(table: string, options: object, done: Done): Operation {
    return this.#session.link().newBulkLoad(table, options, done);
  }

  execBulkLoad(load: Operation, rows: unknown): void {
    this.#operate(load, undefined, (link) => link.execBulkLoad(load, rows));
  }

  beginTransaction(done: Done, name?: string, isolationLevel?: number): void {
    if (!this.#borrow.ended) {
      this.#session.transactionHolders.add(this.once('rollbackTransaction', () => (this.#rolledBack = true)));
      this.#borrow.onEnd(() => this.leave());
    }
    const send = (link: Link, sent: Done) => link.beginTransaction(sent, name, isolationLevel);
    this.#call({ text: 'begin transaction', isolationLevel, done, send });
  }

  commitTransaction(done: Done): void {
    this.#call({ text: 'commit', done, send: (link, sent) => link.commitTransaction(sent) });
  }

  rollbackTransaction(done: Done): void {
    this.#call({ text: 'rollback', done, send: (link, sent) => link.rollbackTransaction(sent) });
  }

  cancel(): void {
    if (this.#borrow.ended) return;
    const link = this.#session.link();
    this.#canceled = true;
    if (this.#session.audience === this && !isClosed(link)) link.cancel();
  }

  /** Its holder is done with it. */
  leave(): void {
    this.#session.transactionHolders.delete(this);
  }

  #operate(operation: Operation, text: string | undefined, start: (link: Link) => void): void {
    const send = (link: Link, done: Done) => {
      operation.callback = (...outcome) => {
        if (isClosed(link)) forgetReply(operation);
        done(...outcome);
      };
      start(link);
    };
    this.#call({ text, operation, done: operation.callback.bind(operation), send });
  }

  #call(call: Call): void {
    const borrow = this.#borrow;
    if (borrow.ended) return process.nextTick(call.done, borrow.refusal());
    const request = borrow.announce(typeof call.text === 'string' ? call.text : '');
    this.#canceled = false;
    let results: unknown[] = [];
    deliver(
      this.#session.inTurn(request, () => this.#send(call, request, (given) => (results = given))),
      () => call.done(this.#oneShot ? borrow.leftOpen() : undefined, ...results),
      (error) => call.done(error, ...results),
    );
  }

  async #send(call: Call, request: QueryRequest, keep: (results: unknown[]) => void): Promise<void> {
    const session = this.#session;
    if (call.isolationLevel !== undefined) await session.transaction.willBeginAt(call.isolationLevel);
    if (this.#canceled) throw new mssql.RequestError('Canceled.', 'ECANCEL');
    // It waited for its turn while the transaction ended, and would now commit by itself.
    if (this.#rolledBack && call.operation !== undefined)
      throw new mssql.TransactionError('Transaction has been aborted.', 'EABORT');
    const refusal = session.transaction.open ? undefined : this.#borrow.afterRollback(request);
    if (refusal !== undefined) throw refusal;
    session.audience = this;
    if (call.operation !== undefined) session.follow(call.operation);
    await new Promise<void>((resolve, reject) => {
      call.send(session.link(), (error, ...results) => {
        keep(results);
        if (!error) return resolve();
        session.watcher?.failed(error);
        reject(error);
      });
    });
  }
}
