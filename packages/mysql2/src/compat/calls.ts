import { deliver } from '@pool/core/adapter';
import type { QueryOptions } from 'mysql2';
import type { Callback, Command } from '../internals.js';
import type { NativeCall } from '../query.js';

export type Answer = [rows: unknown, fields: unknown];

/** The options that mysql2 makes of a call's arguments. Its two methods disagree on whose values win. */
export function callOptions(method: NativeCall['method'], sql: unknown, values: unknown): QueryOptions {
  if (typeof sql !== 'object' || sql === null) return { sql, values } as QueryOptions;
  const given = sql as QueryOptions;
  const chosen: unknown =
    method === 'execute' ? given.values || values : values === undefined ? given.values : values;
  return Object.assign({}, given, { sql: given.sql, values: chosen });
}

/** Ends a command that has a callback, and that was not itself sent, with the answer to its statement. */
export function answerCommand(command: Command, reply: Promise<Answer>): void {
  const callback = command.onResult as Callback;
  deliver(
    reply,
    ([rows, fields]) => {
      command.emit('fields', fields);
      command.emit('end');
      callback(null, rows, fields);
    },
    (error) => {
      command.emit('end');
      callback(error);
    },
  );
}

export function rowCountOf(answer: unknown): number | undefined {
  const [rows] = answer as Answer;
  return Array.isArray(rows) ? rows.length : (rows as { affectedRows?: number } | undefined)?.affectedRows;
}
