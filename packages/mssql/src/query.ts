import { PoolError, type QueryRequest, type QueryResult } from '@pool/core';
import mssql from 'mssql';
import { EXPANSIONS } from './dialect.js';
import type { MssqlSession } from './session.js';

type Row = Record<string, unknown>;

const DECIMAL_TYPES = new Set<unknown>([mssql.Decimal, mssql.Numeric, mssql.Money]);
/** Quotients have up to 38 places that nobody needs, so only those of MONEY are insisted on. */
const EXACT_PLACES = 4;

/** One round trip. */
export async function runQuery(session: MssqlSession, query: QueryRequest): Promise<QueryResult> {
  const { statement, values = [] } = query;
  const { text, isolationLevel } = EXPANSIONS.get(statement.text) ?? { text: statement.text };
  const request = session.request();
  for (const [at, value] of values.entries()) bind(request, `p${at + 1}`, value);
  session.cancelQuery = () => request.cancel();
  try {
    const { recordsets, rowsAffected } = await session.inTurn(query, async () => {
      if (isolationLevel !== undefined) await session.transaction.willBeginAt(isolationLevel);
      if (request.canceled) throw new mssql.RequestError('Canceled.', 'ECANCEL');
      // Values need sp_executesql, at whose end SET options and temporary tables are undone.
      return values.length === 0 ? request.batch<Row>(text) : request.query<Row>(text);
    });
    const rows = recordsets.at(-1);
    // A trigger's counts come before that of the statement which fired it.
    if (rows === undefined) return { rows: [], rowCount: rowsAffected.at(-1) ?? 0 };
    checkDecimals(rows);
    return { rows, rowCount: rows.length };
  } finally {
    session.cancelQuery = undefined;
  }
}

/** mssql's own choice of type, except where that would change the value. */
function bind(request: mssql.Request, name: string, value: unknown): mssql.Request {
  if (typeof value === 'bigint') {
    const fits = BigInt.asIntN(64, value) === value;
    return fits ? request.input(name, mssql.BigInt, value) : request.input(name, String(value));
  }
  if (typeof value === 'number' && !Number.isSafeInteger(value)) {
    if (Number.isFinite(value)) return request.input(name, mssql.Float, value);
    throw new PoolError('POOL_INVALID_QUERY', `mssql: @${name} is NaN or infinite, which SQL Server lacks.`);
  }
  if (value instanceof Date) return request.input(name, mssql.DateTime2(3), value);
  if (value instanceof Uint8Array)
    return request.input(name, Buffer.from(value.buffer, value.byteOffset, value.byteLength));
  return request.input(name, value);
}

/** tedious reads decimals into doubles, and the digits that do not fit are gone by now. */
function checkDecimals(rows: mssql.IRecordSet<Row>): void {
  for (const { name, type, scale = EXACT_PLACES } of Object.values(rows.columns)) {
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
