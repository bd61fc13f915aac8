import type { QueryRequest, QueryResult } from '@pool/core';
import type { FieldPacket, QueryOptions } from 'mysql2';
import type { MysqlConnection } from './connection.js';
import type { Callback } from './internals.js';
import type { Call } from './queue.js';
import { Bound } from './values.js';
import type { Wire } from './wire.js';

/** A drop-in pool's call. Its result is mysql2's own pair of rows and fields. */
export interface NativeCall {
  readonly method: 'query' | 'execute';
  readonly options: QueryOptions;
}

const NO_COLUMNS: readonly string[] = Object.freeze([]);

export function run(
  connection: MysqlConnection,
  request: QueryRequest,
  via: 'add' | 'commit' = 'add',
): Promise<QueryResult> {
  return new Promise((resolve, reject) => {
    const { wire, queue } = connection.parts;
    const call = callFor(wire, request, bind(request), (error, result, fields) => {
      if (!error) return resolve(toResult(request, result, fields));
      connection.noteFailure(error);
      reject(error);
    });
    if (call !== undefined) queue[via](call);
  });
}

/** Values always travel in the binary protocol and bare text in the other, so a statement keeps its types. */
export function bind({ native, values }: QueryRequest): Bound | undefined {
  return native === undefined && values !== undefined && values.length > 0 ? new Bound(values) : undefined;
}

export function ownKey({ prepare, statement }: QueryRequest, bound: Bound): string | null {
  return prepare ? `${bound.marks}:${statement.text}` : null;
}

/** As in mysql2, the statements of `execute` are cached by their text alone. */
export function nativeKey(sql: string): string {
  return `:${sql}`;
}

/** Makes the command through mysql2's `query` or `execute`, where tracers look. Unsent, it belongs to the caller. */
export function callFor(
  wire: Wire,
  request: QueryRequest,
  bound: Bound | undefined,
  done: Callback | undefined,
): Call | undefined {
  const native = request.native as NativeCall | undefined;
  const method = native?.method ?? (bound === undefined ? 'query' : 'execute');
  const options = native?.options ?? plainRows(wire, request.statement.text);
  const command = wire.capture(() => {
    if (native === undefined) wire[method](options, bound?.values, done);
    // A string spares mysql2 a slow copy of the options.
    else if (hasOnlyTextAndValues(native.options))
      wire[method](native.options.sql, native.options.values, done);
    else wire[method](options, done);
  });
  if (command === undefined) return undefined;
  const cacheKey = bound ? ownKey(request, bound) : method === 'execute' ? nativeKey(command.sql) : undefined;
  return { command, request, cacheKey, bound, afterRollback: undefined };
}

function hasOnlyTextAndValues(options: QueryOptions): boolean {
  for (const key in options) if (key !== 'sql' && key !== 'values') return false;
  return typeof options.values !== 'function';
}

function plainRows({ config }: Wire, sql: string): QueryOptions | string {
  const isShaped = config.rowsAsArray || config.nestTables || config.namedPlaceholders;
  return isShaped ? { sql, rowsAsArray: false, nestTables: false, namedPlaceholders: false } : sql;
}

export function toResult(request: QueryRequest, result: unknown, fields: unknown): QueryResult {
  if (request.native !== undefined) return [result, fields] as unknown as QueryResult;
  if (!Array.isArray(result)) {
    const { affectedRows, insertId } = result as Record<'affectedRows' | 'insertId', number | string>;
    const written: QueryResult = { rows: [], rowCount: Number(affectedRows), columns: NO_COLUMNS };
    if (Number(insertId) !== 0) written.insertId = exactId(insertId);
    return written;
  }
  const [first] = fields as unknown[];
  if (first !== undefined && !Array.isArray(first)) {
    const columns = (fields as FieldPacket[]).map(({ name }) => name);
    return { rows: result as QueryResult['rows'], rowCount: result.length, columns };
  }
  // Several results, from a procedure or a script: the last that has rows, or else the last.
  const at = (fields as unknown[]).findLastIndex(Array.isArray);
  return toResult(request, result.at(at), (fields as unknown[]).at(at));
}

/** mysql2 reads the id as signed, and as a string if the user wants big numbers so. */
function exactId(id: number | string): number | string {
  const exact = BigInt.asUintN(64, BigInt(id));
  return exact <= Number.MAX_SAFE_INTEGER ? Number(exact) : String(exact);
}
