import { PoolError } from '@pool/core';
import mssql from 'mssql';
import { installedVersion } from './internals.js';

type SqlType = mssql.ISqlType | (() => mssql.ISqlType);

/** Shared by the ESM and CommonJS copies of this package. */
const SQL_TYPE = Symbol.for('@pool/mssql.type');

export interface TypedValue {
  readonly [SQL_TYPE]: SqlType;
  readonly value: unknown;
}

/** A value with its SQL type, such as `typed(mssql.VarChar(20), code)`. */
export function typed(type: SqlType, value: unknown): TypedValue {
  const made: unknown = typeof type === 'function' ? type() : type;
  if (typeof (made as Partial<mssql.ISqlType> | undefined)?.type !== 'function') {
    const problem = "mssql: typed() takes one of mssql's types first, as in typed(mssql.VarChar(20), value).";
    throw new PoolError('POOL_INVALID_QUERY', problem);
  }
  return { [SQL_TYPE]: type, value: copy(value) };
}

/** SQL Server caches a plan for each declared length, so a value gets its type's largest, or else MAX. */
const LARGEST = new Map<unknown, number>([
  [mssql.NVarChar, 4000],
  [mssql.VarChar, 8000],
  [mssql.VarBinary, 8000],
]);
const FIRST_DATETIME_YEAR = 1753;

export function bind(request: mssql.Request, name: string, given: unknown): void {
  if (typeof given === 'object' && given !== null && SQL_TYPE in given) {
    request.input(name, (given as TypedValue)[SQL_TYPE], (given as TypedValue).value);
    return;
  }
  const value = typeof given === 'bigint' && !fitsBigInt(given) ? String(given) : copy(given);
  request.input(name, typeOf(name, value), value);
}

/** Any other goes as text, which keeps its digits. The tedious of mssql 10 sends a BIGINT by way of a double. */
function fitsBigInt(value: bigint): boolean {
  if (Number.isSafeInteger(Number(value))) return true;
  return BigInt.asIntN(64, value) === value && !installedVersion().startsWith('10.');
}

/** tedious reads a value only as it writes it, by when the caller may have changed it. */
function copy(value: unknown): unknown {
  if (value instanceof Uint8Array) return Buffer.from(value);
  if (value instanceof Date)
    return Object.defineProperties(new Date(value), Object.getOwnPropertyDescriptors(value));
  return value;
}

/** mssql's own choice, except where that would change the value or crowd the plan cache. */
function typeOf(name: string, value: unknown): SqlType {
  // ISNULL cuts its result to the length of its first argument.
  if (value === null || value === undefined) return mssql.NVarChar(mssql.MAX);
  if (typeof value === 'bigint') return mssql.BigInt;
  if (typeof value === 'number' && !Number.isSafeInteger(value)) {
    if (Number.isFinite(value)) return mssql.Float;
    throw refusal(name, 'NaN or infinite, which SQL Server lacks.');
  }
  if (value instanceof Date) return dateType(value);
  if (Array.isArray(value))
    throw refusal(name, 'an array, which SQL Server lacks. Use sql.join for a list, or sql.json for JSON.');

  const type = mssql.getTypeByValue(value) as unknown as (length?: number) => mssql.ISqlType;
  const largest = LARGEST.get(type);
  if (largest === undefined) return type;
  // As in mssql, an object stands for what its valueOf gives.
  const plain = (value as Partial<object> & { valueOf?: () => unknown }).valueOf?.();
  if (typeof plain !== 'string' && !Buffer.isBuffer(plain))
    throw refusal(name, 'of no type that SQL Server has. Use sql.json for JSON, or typed() to name a type.');
  // A character of a varchar takes up to three bytes.
  const size = type === mssql.VarChar ? Buffer.byteLength(plain) : plain.length;
  return type(size <= largest ? largest : mssql.MAX);
}

/**
 * A datetime counts in 1/300 s. Its .003 and .007 are really .00333… and .00666…, and equal no datetime2,
 * so a Date that ends in those goes back as a datetime, unless tedious has marked it as read from a finer type.
 */
function dateType(date: Date): SqlType {
  const couldBeDatetime =
    [3, 7].includes(date.getUTCMilliseconds() % 10) &&
    date.getUTCFullYear() > FIRST_DATETIME_YEAR &&
    !('nanosecondsDelta' in date);
  return couldBeDatetime ? mssql.DateTime : mssql.DateTime2(3);
}

function refusal(name: string, problem: string): Error {
  return new PoolError('POOL_INVALID_QUERY', `mssql: @${name} is ${problem}`);
}
