import { errorMonitor } from 'node:events';
import type { Borrow, QueryRequest } from '@pool/core';
import { guard, ignore, inCallerContext } from '@pool/core/adapter';
import type { QueryOptions, ResultSetHeader } from 'mysql2';
import type { MysqlConnection } from './connection.js';
import { connectionLost } from './errors.js';
import { createQuery, failCommand, isCommand } from './internals.js';
import type { Callback, Command, PreparedStatement } from './internals.js';
import { textToJudge } from './native-text.js';
import { nativeKey } from './query.js';

/** The statements of one borrow: each is announced to the pool, and refused once the borrow is over. */
export class Calls {
  readonly #connection: MysqlConnection;
  readonly #borrow: Borrow;

  constructor(connection: MysqlConnection, borrow: Borrow) {
    this.#connection = connection;
    this.#borrow = borrow;
  }

  query(sql: unknown, values?: unknown, callback?: unknown): Command {
    if (typeof values === 'function') return this.query(sql, undefined, values);
    const { wire } = this.#connection.parts;
    const made = isCommand(sql) ? sql : undefined;
    const given = made?.values ?? values ?? (sql as QueryOptions | undefined)?.values;
    const text = textToJudge(textOf(sql), given, wire.config.queryFormat, wire);
    return this.#send(text, given, made?.onResult ?? callback, made, false, (request, done) => {
      // In an ambient transaction, a BEGIN or COMMIT has become a savepoint.
      const ownText = request.statement.text === text ? undefined : request.statement.text;
      if (made === undefined) return ownText ? wire.query(ownText, done) : wire.query(sql, values, done);
      return wire.query(Object.assign(made, { onResult: done, sql: ownText ?? made.sql }));
    });
  }

  execute(sql: unknown, values?: unknown, callback?: unknown): Command {
    if (typeof values === 'function') return this.execute(sql, undefined, values);
    const { wire } = this.#connection.parts;
    const text = textOf(sql);
    return this.#send(text, values, callback, undefined, true, (request, done) =>
      wire.execute(request.statement.text === text ? sql : request.statement.text, values, done),
    );
  }

  prepare(sql: unknown, callback: Callback): Command | undefined {
    if (this.#borrow.ended) return this.#refuse(undefined, callback, this.#borrow.refusal());
    // Only a reset closes a statement that its borrower leaves open.
    this.#borrow.markDirty();
    const { wire, queue } = this.#connection.parts;
    const done = this.answering((error, statement) => {
      if (error) callback(error);
      else callback(null, this.#guardStatement(textOf(sql), statement as PreparedStatement));
    });
    const command = wire.capture(() => wire.prepare(sql, done));
    if (command !== undefined) queue.add({ command, request: undefined, isPrepare: true });
    return command;
  }

  /** For a command that is no statement: runs its callback in the caller's context, once the command is over. */
  answering(callback: Callback): Callback {
    const inContext = inCallerContext(callback);
    return (error, ...results) => {
      if (error) this.#connection.reportFailure(error);
      process.nextTick(inContext, error, ...results);
    };
  }

  #guardStatement(text: string, statement: PreparedStatement): PreparedStatement {
    const execute = (values?: unknown, callback?: unknown): Command => {
      if (typeof values === 'function') return execute([], values);
      return this.#send(text, values, callback, undefined, false, (_, done) =>
        statement.execute(values, done),
      );
    };
    const close = () => (this.#borrow.ended ? undefined : statement.close());
    return Object.assign(guard(statement, this.#borrow), { execute, close });
  }

  #send(
    text: string,
    values: unknown,
    callback: unknown,
    made: Command | undefined,
    isCached: boolean,
    add: (request: QueryRequest, done: Callback | undefined) => Command,
  ): Command {
    const borrow = this.#borrow;
    const { wire, queue } = this.#connection.parts;
    const hasCallback = typeof callback === 'function';
    let request: QueryRequest;
    try {
      if (borrow.ended) throw borrow.refusal();
      request = hasCallback
        ? borrow.announce(text, Array.isArray(values) ? values : undefined)
        : borrow.announceStream(text);
    } catch (error) {
      return this.#refuse(made, callback, error as Error);
    }

    let returned!: Command;
    let command: Command | undefined;
    try {
      const done = hasCallback ? this.#finishing(request, callback as Callback) : undefined;
      command = wire.capture(() => (returned = add(request, done)));
    } catch (error) {
      borrow.finished(request, error);
      throw error;
    }
    if (!hasCallback) this.#follow(request, returned);
    if (command !== undefined) {
      const cacheKey = isCached ? nativeKey(command.sql) : undefined;
      const afterRollback = request.inTransaction ? () => borrow.afterRollback(request) : undefined;
      queue.add({ command, request, cacheKey, bound: undefined, afterRollback });
    } else if (!hasCallback) process.nextTick(failCommand, returned, connectionLost());
    return returned;
  }

  /** mysql2 reports an error before the command is over, and can report a second one after a timeout. */
  #finishing(request: QueryRequest, callback: Callback): Callback {
    const inContext = inCallerContext(callback);
    const connection = this.#connection;
    const borrow = this.#borrow;
    let isFinished = false;
    return function (this: unknown, failure, ...results) {
      if (isFinished) return;
      isFinished = true;
      if (failure) connection.noteFailure(failure);
      const error = borrow.finished(request, failure ?? undefined, rowCountOf(results[0])) as
        Error | undefined;
      if (error) process.nextTick(() => inContext.call(this, error));
      else inContext.call(this, null, ...results);
    };
  }

  /** Follows a command that reports by events, such as the one under a stream. */
  #follow(request: QueryRequest, command: Command): void {
    const borrow = this.#borrow;
    let failure: Error | undefined;
    let isOver = false;
    command.on(errorMonitor, (error: Error) => this.#connection.noteFailure((failure = error)));
    // A stream that its reader left takes its listener away, and nobody waits for the outcome any more.
    command.on('removeListener', (event) => {
      if (event === 'error' && command.listenerCount('error') === 0) command.on('error', ignore);
    });
    command.prependOnceListener('end', () => {
      isOver = true;
      const isLost = this.#connection.status() === 'dead';
      borrow.finished(request, failure ?? (isLost ? connectionLost() : undefined));
    });
    borrow.onEnd(() => {
      // Rows that nobody reads any more are not worth waiting for.
      if (!isOver && request.statement.kind === 'read' && command.listenerCount('result') === 0)
        borrow.discard();
    });
  }

  #refuse(made: Command | undefined, callback: unknown, error: Error): Command {
    const command = made ?? createQuery('', undefined, callback, this.#connection.parts.wire.config);
    process.nextTick(failCommand, command, error);
    return command;
  }
}

function rowCountOf(result: unknown): number | undefined {
  return Array.isArray(result) ? result.length : (result as ResultSetHeader | undefined)?.affectedRows;
}

export function textOf(sql: unknown): string {
  const text = typeof sql === 'object' && sql !== null ? (sql as QueryOptions).sql : sql;
  if (typeof text === 'string') return text;
  throw new TypeError('A statement must be a string, or an object with the string in `sql`.');
}
