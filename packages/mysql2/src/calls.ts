import type { Borrow } from '@pool/core';
import { guard, inCallerContext } from '@pool/core/adapter';
import type { QueryOptions } from 'mysql2';
import {
  createQuery,
  failCommand,
  isCommand,
  type Callback,
  type Command,
  type PreparedStatement,
} from './internals.js';
import { textToJudge } from './native-text.js';
import type { Session } from './session.js';

/** The statements of one borrow: each is announced to the pool, and refused once the borrow is over. */
export class Calls {
  readonly #session: Session;
  readonly #borrow: Borrow;

  constructor(session: Session, borrow: Borrow) {
    this.#session = session;
    this.#borrow = borrow;
  }

  query(sql: unknown, values?: unknown, callback?: unknown): Command {
    const { wire } = this.#session;
    const command = isCommand(sql) ? sql : createQuery(sql, values, callback, wire.config);
    if (this.#borrow.ended) return this.#refuse(command);
    const text = textToJudge(textOf(command), command.values, wire.config.queryFormat, wire);
    if (command.onResult !== undefined) command.onResult = this.answering(command.onResult);
    return this.#send(text, () => wire.query(command));
  }

  execute(sql: unknown, values?: unknown, callback?: unknown): Command {
    const { wire } = this.#session;
    if (typeof values === 'function') return this.execute(sql, undefined, values);
    if (this.#borrow.ended) return this.query('', undefined, callback);
    const done = typeof callback === 'function' ? this.answering(callback as Callback) : undefined;
    return this.#send(textOf(sql), () => wire.execute(sql, values, done));
  }

  prepare(sql: unknown, callback: Callback): Command {
    if (this.#borrow.ended) return this.query('', callback);
    // Only a reset closes a statement that its borrower leaves open.
    this.#borrow.markDirty();
    return this.#session.wire.prepare(
      sql,
      this.answering((error, statement) => {
        if (error) callback(error);
        else
          process.nextTick(callback, null, this.#guardStatement(textOf(sql), statement as PreparedStatement));
      }),
    );
  }

  /** Runs a callback in its caller's context, and only once mysql2 has let go of the command. */
  answering(callback: Callback): Callback {
    const session = this.#session;
    const inContext = inCallerContext(callback);
    return function (this: unknown, error, ...results) {
      if (error) session.reportFailure(error);
      if (error) process.nextTick(() => inContext.call(this, error, ...results));
      else inContext.call(this, error, ...results);
    };
  }

  #guardStatement(text: string, statement: PreparedStatement): PreparedStatement {
    const execute = (values?: unknown, callback?: unknown): Command => {
      if (typeof values === 'function') return execute([], values);
      if (this.#borrow.ended) return this.query('', undefined, callback);
      const done = typeof callback === 'function' ? this.answering(callback as Callback) : undefined;
      return this.#send(text, () => statement.execute(values, done));
    };
    const close = () => (this.#borrow.ended ? undefined : statement.close());
    return Object.assign(guard(statement, this.#borrow), { execute, close });
  }

  #send(text: string, add: () => Command): Command {
    const request = this.#borrow.announce(text);
    const { statement } = request;
    const command = request.inTransaction
      ? this.#session.wire.onlyInTransaction(add, () => this.#borrow.afterRollback(request))
      : add();
    if (!statement.harmless) this.#session.epoch++;
    if (command.onResult !== undefined) return command;
    this.#session.follow(command);
    this.#borrow.onEnd(() => {
      // Rows that nobody reads any more are not worth waiting for.
      if (statement.kind === 'read' && this.#session.isUnheard(command)) this.#borrow.discard();
    });
    return command;
  }

  #refuse(command: Command): Command {
    const error = this.#borrow.refusal();
    process.nextTick(() => (command.onResult ? command.onResult(error) : failCommand(command, error)));
    return command;
  }
}

export function textOf(sql: unknown): string {
  const text = typeof sql === 'object' && sql !== null ? (sql as QueryOptions).sql : sql;
  if (typeof text === 'string') return text;
  throw new TypeError('A statement must be a string, or an object with the string in `sql`.');
}
