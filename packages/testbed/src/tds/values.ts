import { SqlError, unsupported } from './errors.js';

/** In rising precedence. `null` is the type of the bare NULL literal. */
const TYPE_NAMES = [
  'null',
  'varbinary',
  'nvarchar',
  'bit',
  'tinyint',
  'smallint',
  'int',
  'bigint',
  'decimal',
  'float',
  'datetime',
  'datetime2',
] as const;

export interface SqlType {
  name: (typeof TYPE_NAMES)[number];
  /** A length (Infinity for `max`), or a number of digits. */
  size: number;
  scale: number;
  /** A varchar, which differs from nvarchar here only in how it reads bytes. */
  narrow?: boolean;
}
/** Every exact number, `bit` and `decimal` included, is a bigint scaled by its type. A number is a float. */
export type Value = null | bigint | number | string | Buffer | Date;
export interface Typed {
  type: SqlType;
  value: Value;
}
export interface Column {
  name: string;
  type: SqlType;
}

export const sqlType = (name: SqlType['name'], size = Infinity, scale = 0): SqlType => ({
  name,
  size,
  scale,
});
export const NULL = sqlType('null', 1);
export const BIT = sqlType('bit', 1);
export const TINYINT = sqlType('tinyint', 3);
export const SMALLINT = sqlType('smallint', 5);
export const INT = sqlType('int', 10);
export const BIGINT = sqlType('bigint', 19);
export const FLOAT = sqlType('float');
export const TEXT = sqlType('nvarchar');
export const BINARY = sqlType('varbinary');
export const DATETIME = sqlType('datetime', Infinity, 3);
export const INTEGER_BYTES: Partial<Record<string, number>> = {
  null: 4,
  bit: 1,
  tinyint: 1,
  smallint: 2,
  int: 4,
  bigint: 8,
};

const tenTo = (power: number): bigint => 10n ** BigInt(power);
const magnitude = (value: bigint): bigint => (value < 0n ? -value : value);

export function commonType(a: SqlType, b: SqlType): SqlType {
  const winner = TYPE_NAMES.indexOf(a.name) > TYPE_NAMES.indexOf(b.name) ? a : b;
  if (winner.name === 'datetime2') return sqlType('datetime2', Infinity, 7);
  if (winner.name === 'decimal') return sqlType('decimal', 38, Math.max(a.scale, b.scale));
  return a.name === b.name ? sqlType(a.name, Math.max(a.size, b.size), Math.max(a.scale, b.scale)) : winner;
}

export function toText({ type, value }: Typed): string {
  if (value instanceof Date) return value.toISOString().replace('T', ' ').slice(0, -1);
  if (Buffer.isBuffer(value)) return value.toString('utf16le');
  if (typeof value !== 'bigint' || type.scale === 0) return String(value ?? '');
  const digits = String(magnitude(value)).padStart(type.scale + 1, '0');
  return `${value < 0n ? '-' : ''}${digits.slice(0, -type.scale)}.${digits.slice(-type.scale)}`;
}

function conversionFailed(number: number, value: string, to: SqlType): SqlError {
  const message = `Conversion failed when converting the nvarchar value '${value}' to data type ${to.name}.`;
  return new SqlError(number, message, 'transaction');
}

function toExact(value: bigint | number | string, from: SqlType, to: SqlType): bigint {
  const isDecimal = to.name === 'decimal';
  if (typeof value === 'number')
    return BigInt(isDecimal ? Math.round(value * 10 ** to.scale) : Math.trunc(value));
  if (typeof value === 'string') {
    const [whole = '', fraction = ''] = value.trim().split('.');
    if (!(isDecimal ? /^[+-]?(\d+\.?\d*|\.\d+)$/ : /^([+-]?\d+)?$/).test(value.trim())) {
      throw conversionFailed(isDecimal ? 8114 : 245, value, to);
    }
    return toExact(BigInt(whole + fraction), sqlType('decimal', 38, fraction.length), to);
  }
  if (to.scale >= from.scale) return value * tenTo(to.scale - from.scale);
  const divisor = tenTo(from.scale - to.scale);
  return (value + (isDecimal ? (value < 0n ? -divisor : divisor) / 2n : 0n)) / divisor;
}

export function checkRange(value: bigint, type: SqlType): bigint {
  const bytes = INTEGER_BYTES[type.name];
  const wrapped = type.name === 'tinyint' ? BigInt.asUintN(8, value) : BigInt.asIntN((bytes ?? 0) * 8, value);
  if (bytes ? wrapped === value : magnitude(value) < tenTo(type.size)) return value;
  throw new SqlError(8115, `Arithmetic overflow error converting expression to data type ${type.name}.`);
}

/** What a date holds beyond its whole milliseconds, in thirds of one. */
const THIRDS = new WeakMap<Date, number>();

/** A datetime counts in 1/300 s, and from compatibility level 130 a wide datetime2 keeps that exactly. */
function convertDate(date: Date, from: SqlType, to: SqlType): Date {
  const keepsTicks = to.name === 'datetime' || (from.name === 'datetime' && to.scale > 3);
  if (!keepsTicks) return to.scale > 3 ? date : new Date(date);
  const thirds = Math.round(date.getTime() * 0.3) * 10;
  const rounded = new Date(Math.round(thirds / 3));
  if (to.name === 'datetime2') THIRDS.set(rounded, thirds - rounded.getTime() * 3);
  return rounded;
}

export function convert(value: Value, from: SqlType, to: SqlType): Value {
  if (value === null) return null;
  if (to.narrow && Buffer.isBuffer(value)) return value.toString('latin1').slice(0, to.size);
  if (to.name === 'nvarchar') return toText({ type: from, value }).slice(0, to.size);
  if (to.name === 'datetime' || to.name === 'datetime2') {
    if (value instanceof Date) return convertDate(value, from, to);
    if (typeof value === 'string') {
      const date = new Date(`${value.replace(/Z$/, '')}Z`);
      if (Number.isNaN(date.getTime())) throw conversionFailed(241, value, to);
      return convertDate(date, from, to);
    }
  } else if (to.name === 'varbinary') {
    if (Buffer.isBuffer(value)) return value.subarray(0, to.size);
  } else if (typeof value !== 'object') {
    if (to.name !== 'float' && to.name !== 'bit') return checkRange(toExact(value, from, to), to);
    const float = Number(toText({ type: from, value }));
    if (Number.isNaN(float)) throw conversionFailed(to.name === 'bit' ? 245 : 8114, String(value), to);
    return to.name === 'bit' ? BigInt(float !== 0) : float;
  }
  throw unsupported(`converting ${from.name} to ${to.name}`);
}

/** Equal for values that the default collation holds equal: it ignores case and trailing spaces. */
export function sortKey(value: Value): bigint | number | string | null {
  if (typeof value === 'string') return value.trimEnd().toLowerCase();
  if (value instanceof Date) return value.getTime() * 3 + (THIRDS.get(value) ?? 0);
  return Buffer.isBuffer(value) ? value.toString('hex') : value;
}

/** Orders two values of one type, nulls first. */
export function compare(left: Value, right: Value): number {
  const [a, b] = [sortKey(left), sortKey(right)];
  if (a === null || b === null) return Number(b === null) - Number(a === null);
  return Number(a > b) - Number(a < b);
}
