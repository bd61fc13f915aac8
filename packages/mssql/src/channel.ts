import { EventEmitter } from 'node:events';
import type { Borrow, QueryRequest } from '@pool/core';
import { deliver, ignore } from '@pool/core/adapter';
import mssql from 'mssql';
import type { Connection } from './connection.js';
import { describeBegin, type Begin } from './dialect.js';
import { canceled } from './errors.js';
import { forgetReply, isStreaming, type Done, type LinkOptions, type Operation } from './internals.js';
import { Turn } from './turn.js';

interface Call {
  /** Its SQL, or SQL with the same effect. */
  readonly text: string;
  readonly operation?: Operation;
  readonly isBatch?: boolean;
  /** No time limit applies to it. */
  readonly isStream?: boolean;
  readonly done: Done;
  /** Runs in its turn, before it is sent. */
  prepare?(): Promise<void> | undefined;
  send(done: Done): void;
}

/**
 * What one mssql Request, Transaction or PreparedStatement holds in place of the tedious connection.
 * It waits its turn, hears only the answers to its own requests, and sends nothing after the borrow.
 */
export class Channel extends EventEmitter {
  readonly #connection: Connection;
  readonly #borrow: Borrow;
  readonly #requester: unknown;
  readonly #bulkTables = new WeakMap<Operation, string>();
  #turn: Turn | undefined;
  #rolledBack = false;

  constructor(connection: Connection, borrow: Borrow, requester: unknown) {
    super();
    this.#connection = connection;
    this.#borrow = borrow;
    this.#requester = requester;
  }

  get config(): { options: Pick<LinkOptions, 'useUTC' | 'tdsVersion'> } {
    const { useUTC, tdsVersion } = this.#connection.link().config.options;
    return { options: { useUTC, tdsVersion } };
  }

  /** How mssql says that it no longer knows the connection's state. */
  set hasError(failed: boolean) {
    if (failed && !this.#borrow.ended) this.#borrow.discard();
  }

  execSql(request: Operation): void {
    this.#operate(request, { text: textOf(request) }, () => this.#connection.link().execSql(request));
  }

  execSqlBatch(request: Operation): void {
    this.#operate(request, { text: textOf(request), isBatch: true }, () =>
      this.#connection.link().execSqlBatch(request),
    );
  }

  callProcedure(request: Operation): void {
    const text = `exec ${textOf(request)}`;
    this.#operate(request, { text }, () => this.#connection.link().callProcedure(request));
  }

  newBulkLoad(table: string, options: object, done: Done): Operation {
    const load = this.#connection.link().newBulkLoad(table, options, done);
    this.#bulkTables.set(load, table);
    return load;
  }

  execBulkLoad(load: Operation, rows: unknown): void {
    const text = `insert bulk ${this.#bulkTables.get(load) ?? ''}`;
    this.#operate(load, { text, isStream: true }, () => this.#connection.link().execBulkLoad(load, rows));
  }

  beginTransaction(done: Done, name?: string, level?: number): void {
    const connection = this.#connection;
    const { session } = connection;
    if (!this.#borrow.ended) {
      connection.transactionHolders.add(this.once('rollbackTransaction', () => (this.#rolledBack = true)));
      this.#borrow.onEnd(() => this.leave());
    }
    this.#call(
      {
        text: describeBegin(level),
        done: (error, ...results) => {
          done(error, ...results);
          // mssql 10 and 11 keep the connection after a failed BEGIN.
          if (error) this.emit('beginFailed');
        },
        prepare: () => (level ? session.willBeginAt(level) : undefined),
        send: (sent) => connection.link().beginTransaction(sent, name, level),
      },
      name ? undefined : { level },
    );
  }

  commitTransaction(done: Done): void {
    this.#call({ text: 'commit', done, send: (sent) => this.#connection.link().commitTransaction(sent) });
  }

  rollbackTransaction(done: Done): void {
    this.#call({ text: 'rollback', done, send: (sent) => this.#connection.link().rollbackTransaction(sent) });
  }

  cancel(): void {
    if (!this.#borrow.ended) this.#turn?.cancel();
  }

  /** Its holder is done with it. */
  leave(): void {
    this.#connection.transactionHolders.delete(this);
  }

  #operate(
    operation: Operation,
    about: Pick<Call, 'text' | 'isBatch' | 'isStream'>,
    start: () => void,
  ): void {
    const send = (done: Done) => {
      operation.callback = (...outcome) => {
        if (this.#connection.isClosed) forgetReply(operation);
        done(...outcome);
      };
      start();
    };
    const done = operation.callback.bind(operation);
    this.#call({ isStream: isStreaming(this.#requester), ...about, operation, done, send });
  }

  /** `begin` is given for a call that a plain BEGIN can stand in for. */
  #call(call: Call, begin?: Begin): void {
    const borrow = this.#borrow;
    let request: QueryRequest;
    try {
      if (borrow.ended) throw borrow.refusal();
      request = call.isStream ? borrow.announceStream(call.text) : borrow.announce(call.text);
    } catch (error) {
      return process.nextTick(call.done, error);
    }
    const turn = (this.#turn = new Turn(request));
    turn.isBatch = call.isBatch === true;
    turn.isControl = call.operation === undefined;
    const { text } = request.statement;
    const { preamble, session, status } = this.#connection;
    let results: unknown[] = [];
    let work = () => this.#send(call, turn, request, (given) => (results = given));
    if (text !== call.text) {
      // In an ambient transaction, a BEGIN, COMMIT or ROLLBACK has become a statement about a savepoint.
      work = () => this.#connection.newRequest().batch(text).then(ignore);
    } else if (begin !== undefined && session.needsCleaning && status === 'idle') {
      // It leaves with the reset.
      preamble.begin({ level: begin.level === 0 ? undefined : begin.level });
      work = () => Promise.resolve();
    }
    const finish = (error: unknown) => {
      const rowCount = typeof results[0] === 'number' ? results[0] : undefined;
      return borrow.finished(request, error, rowCount) as Error | undefined;
    };
    deliver(
      this.#connection.inTurn(turn, work).then(() => finish(undefined), finish),
      (error) => call.done(error, ...results),
      call.done,
    );
  }

  async #send(call: Call, turn: Turn, request: QueryRequest, keep: (results: unknown[]) => void) {
    const connection = this.#connection;
    if (call.prepare !== undefined) await call.prepare();
    if (turn.canceled) throw canceled();
    // It waited for its turn while the transaction ended, and would now commit by itself.
    if (this.#rolledBack && call.operation !== undefined)
      throw new mssql.TransactionError('Transaction has been aborted.', 'EABORT');
    const refusal = connection.transaction.open ? undefined : this.#borrow.afterRollback(request);
    if (refusal !== undefined) throw refusal;
    turn.audience = this;
    turn.stop = () => connection.isClosed || connection.link().cancel();
    if (call.operation !== undefined) connection.follow(turn, call.operation);
    await new Promise<void>((resolve, reject) => {
      call.send((error, ...results) => {
        keep(results);
        if (error) reject(error);
        else resolve();
      });
    });
  }
}

/** mssql passes on whatever it was given as a text. */
function textOf({ sqlTextOrProcedure }: Operation): string {
  return typeof sqlTextOrProcedure === 'string' ? sqlTextOrProcedure : '';
}
