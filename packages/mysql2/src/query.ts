import { PoolError, type QueryRequest, type QueryResult } from '@pool/core';
import type { QueryOptions, ResultSetHeader } from 'mysql2';
import { errno, TOO_MANY_STATEMENTS } from './errors.js';
import type { Callback, Command } from './internals.js';
import type { Session } from './session.js';
import { bind } from './values.js';
import { Wire } from './wire.js';

/** A drop-in pool's call. Its result is mysql2's own pair of rows and fields. */
export interface NativeCall {
  readonly method: 'query' | 'execute';
  readonly options: QueryOptions;
}

/** The epoch of each session in which its cached statements were prepared. */
const cachedIn = new WeakMap<Session, number>();
let singleUses = 0;

export function query(session: Session, request: QueryRequest, mayRetry = true): Promise<QueryResult> {
  return new Promise((resolve, reject) => {
    const command = send(session, request, (error, result, fields) => {
      if (!error) {
        const answer = toResult(request, result, fields);
        // mysql2 follows a change of character set with a statement of its own.
        if (request.statement.harmless || !session.wire.isBusy) return resolve(answer);
        return resolve(session.settle().then(() => answer));
      }
      session.noteFailure(error);
      if (!mayRetry || errno(error) !== TOO_MANY_STATEMENTS || request.native !== undefined)
        return reject(error);
      if (!request.values?.length || command.statement !== undefined) return reject(error);
      // The prepare failed, so nothing has run. What this connection has cached makes room for it.
      session.wire.statements.clear();
      resolve(query(session, request, false));
    });
  });
}

/** Values always travel in the binary protocol and bare text in the other, so a statement keeps its types. */
export function send(session: Session, request: QueryRequest, done: Callback): Command {
  const { wire } = session;
  const { statement, values } = request;
  const native = request.native as NativeCall | undefined;
  let command: Command;
  if (native?.method === 'query') command = wire.queryWith(native.options, done);
  else if (native !== undefined) command = executeNative(session, request, native.options, done);
  else if (values !== undefined && values.length > 0) command = execute(session, request, values, done);
  else command = wire.queryWith(plainRows(statement.text), done);
  if (!statement.harmless) session.epoch++;
  return command;
}

function plainRows(sql: string): QueryOptions {
  return { sql, rowsAsArray: false, nestTables: false, namedPlaceholders: false };
}

function executeNative(
  session: Session,
  request: QueryRequest,
  options: QueryOptions,
  done: Callback,
): Command {
  const { wire } = session;
  const values: unknown = options.values;
  // Anything else is for mysql2 to convert or to refuse.
  const isPlain =
    Array.isArray(values) && values.every((value) => value !== undefined && typeof value !== 'function');
  const cached =
    isPlain && request.statement.preparable
      ? wire.executeCached(Wire.statementKey(options), Object.assign({}, options), done)
      : undefined;
  return cached ?? wire.prepareAndExecute(options, done);
}

function execute(
  session: Session,
  request: QueryRequest,
  given: readonly unknown[],
  done: Callback,
): Command {
  const { wire } = session;
  const { prepare } = request;
  const sql = request.statement.text;
  const { values, types } = bind(given);
  if (prepare && cachedIn.get(session) !== session.epoch) {
    // A prepared statement keeps the database and SQL mode that it was parsed under.
    wire.statements.clear();
    cachedIn.set(session, session.epoch);
  }
  // It also keeps the types of its first values, and would convert later ones to them.
  const cacheKey = prepare ? `${types}:${sql}` : `#${singleUses++}`;
  const options = { sql, values, cacheKey, rowsAsArray: false, nestTables: false, statement: undefined };
  const cached = wire.executeCached(cacheKey, options, done);
  if (cached !== undefined) return cached;
  const isNew = !wire.statements.has(cacheKey);
  const command = wire.prepareAndExecute(options, done);
  if (isNew) {
    wire.beforeExecute(command, ({ parameterCount }) => {
      const fits = parameterCount === values.length;
      if (!prepare || !fits) wire.statements.delete(cacheKey);
      if (fits) return undefined;
      const message = `the statement has ${parameterCount} placeholders, but was given ${values.length} values.`;
      return new PoolError('POOL_INVALID_QUERY', message);
    });
  }
  return command;
}

export function toResult(request: QueryRequest, result: unknown, fields: unknown): QueryResult {
  if (request.native !== undefined) return [result, fields] as unknown as QueryResult;
  if (!Array.isArray(result)) return { rows: [], rowCount: (result as ResultSetHeader).affectedRows };
  const [first] = fields as unknown[];
  if (first !== undefined && !Array.isArray(first))
    return { rows: result as QueryResult['rows'], rowCount: result.length };
  // Several results, from a procedure or a script: the last that has rows, or else the last.
  const at = (fields as unknown[]).findLastIndex(Array.isArray);
  return toResult(request, result.at(at), (fields as unknown[]).at(at));
}
