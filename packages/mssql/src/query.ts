import { PoolError, type QueryRequest, type QueryResult } from '@pool/core';
import { isPlainRead } from '@pool/core/adapter';
import mssql from 'mssql';
import type { Connection } from './connection.js';
import { BEGINS, dialect, ENDINGS } from './dialect.js';
import { bind } from './parameters.js';
import { bindAll, type Row } from './requests.js';
import { Turn } from './turn.js';

const DECIMAL_TYPES = new Set<unknown>([mssql.Decimal, mssql.Numeric, mssql.Money]);
/** Quotients have up to 38 places that nobody needs, so only those of MONEY are insisted on. */
const EXACT_PLACES = 4;

export async function runQuery(connection: Connection, query: QueryRequest): Promise<QueryResult> {
  const begin = BEGINS.get(query.statement.text);
  if (begin !== undefined) {
    connection.preamble.begin(begin);
    await connection.inTurn(Object.assign(new Turn(query), { isControl: true }), () => Promise.resolve());
    return { rows: [], rowCount: 0, columns: [] };
  }
  const { turn, send } = prepare(connection.newRequest(), query);
  const { recordsets, rowsAffected } = await connection.inTurn(turn, send);
  const rows = recordsets.at(-1);
  // A trigger's counts come before that of the statement which fired it.
  if (rows === undefined) return { rows: [], rowCount: rowsAffected.at(-1) ?? 0, columns: [] };
  checkDecimals(rows, rows.columns);
  return { rows, rowCount: rows.length, columns: columnNames(rows.columns) };
}

/** Binds the values now, and gives the turn in which to `send` the request. */
export function prepare(request: mssql.Request, query: QueryRequest) {
  const { statement, values = [] } = query;
  for (const [at, value] of values.entries()) bind(request, `p${at + 1}`, value);

  // Values need sp_executesql, at whose end SET options and temporary tables are undone, and in which no
  // transaction may be left open. Some other statements, such as CREATE VIEW, must come first in their batch.
  const turn = new Turn(query);
  const takesPrefix = statement.kind === 'read' || statement.kind === 'write';
  turn.isControl = ENDINGS.has(statement.text);
  turn.isBatch = values.length === 0;
  turn.takesBegin = takesPrefix && turn.isBatch;
  if (takesPrefix && (!turn.isBatch || query.resetFollows || isPlainRead(statement)))
    turn.spareValues = dialect.maxValues - values.length;

  const send = () => {
    const { prefix } = turn;
    const text = (prefix?.text ?? '') + (ENDINGS.get(statement.text) ?? statement.text);
    bindAll(request, prefix?.values);
    turn.stop = () => request.cancel();
    return turn.isBatch && prefix?.values === undefined ? request.batch<Row>(text) : request.query<Row>(text);
  };
  return { turn, send };
}

/** An object lists names that look like numbers first. */
function columnNames(columns: mssql.IColumnMetadata): string[] {
  return Object.values(columns)
    .sort((a, b) => a.index - b.index)
    .map(({ name }) => name);
}

/** tedious reads decimals into doubles, and the digits that do not fit are gone by now. */
export function checkDecimals(rows: readonly Row[], columns: mssql.IColumnMetadata): void {
  for (const { name, type, scale = EXACT_PLACES } of Object.values(columns)) {
    // Columns with one name, or none, share an array, and mssql keeps only the last one's type.
    const shared = Array.isArray(rows[0]?.[name]);
    if (!shared && !DECIMAL_TYPES.has(type)) continue;
    const limit = Number.MAX_SAFE_INTEGER / 10 ** (shared ? EXACT_PLACES : Math.min(scale, EXACT_PLACES));
    const tooLarge = (cell: unknown): boolean =>
      Array.isArray(cell)
        ? cell.some(tooLarge)
        : (!shared || typeof cell === 'number') && Math.abs(Number(cell)) > limit;
    if (!rows.some((row) => tooLarge(row[name]))) continue;
    const problem = shared
      ? `several columns are named "${name}", and one may have lost digits. Give each its own name.`
      : `column "${name}" holds a decimal with more digits than tedious can return. ` +
        'Select it as text: cast(... as nvarchar(40)).';
    throw new PoolError('POOL_UNSUPPORTED', `mssql: the statement ran, but ${problem}`);
  }
}
