import { unsupported } from './errors.js';
import { integer, sized, unsigned, type Reader } from './framing.js';
import {
  BIGINT,
  BINARY,
  BIT,
  DATETIME,
  FLOAT,
  INT,
  INTEGER_BYTES,
  SMALLINT,
  TEXT,
  TINYINT,
  sqlType,
  type SqlType,
  type Value,
} from './values.js';

/** SQL_Latin1_General_CP1_CI_AS */
export const COLLATION = Buffer.from([0x09, 0x04, 0xd0, 0x00, 0x34]);
/** The collations that a database can have. Only clients act on one: they encode a varchar by it. */
export const COLLATIONS: Partial<Record<string, Buffer>> = {
  sql_latin1_general_cp1_ci_as: COLLATION,
  cyrillic_general_ci_as: Buffer.from([0x19, 0x04, 0xd0, 0x00, 0x00]),
};
const DAY_MS = 86_400_000;
const YEAR_1 = Date.parse('0001-01-01T00:00:00Z');
const YEAR_1900 = Date.parse('1900-01-01T00:00:00Z');
const MAX = 0xffff;

interface Decoder {
  type: SqlType;
  read: () => Value;
}

function readChunks(body: Reader): Buffer | null {
  if (body.bytes(8).readBigInt64LE() === -1n) return null;
  const chunks = [];
  for (let size = body.uint(4); size > 0; size = body.uint(4)) chunks.push(body.bytes(size));
  return Buffer.concat(chunks);
}

/** Reads a TYPE_INFO, and returns the means to read the values that follow it. */
export function readType(body: Reader): Decoder {
  const id = body.uint(1);
  const short = (type: SqlType, decode: (bytes: Buffer) => Value): Decoder => ({
    type,
    read() {
      const size = body.uint(1);
      return size === 0 ? null : decode(body.bytes(size));
    },
  });
  const long = (type: SqlType, encoding?: BufferEncoding): Decoder => {
    const chunked = body.uint(2) === MAX;
    if (encoding) body.bytes(COLLATION.length);
    return {
      type,
      read() {
        const size = chunked ? 0 : body.uint(2);
        const bytes = chunked ? readChunks(body) : size === MAX ? null : body.bytes(size);
        return bytes && encoding ? bytes.toString(encoding) : bytes;
      },
    };
  };
  if (id === 0xe7 || id === 0xef) return long(TEXT, 'utf16le');
  if (id === 0xa7 || id === 0xaf) return long(TEXT, 'latin1');
  if (id === 0xa5) return long(BINARY);
  const size = body.uint(1);
  switch (id) {
    case 0x68:
      return short(BIT, unsigned);
    case 0x26:
      if (size === 1) return short(TINYINT, unsigned);
      return short({ 2: SMALLINT, 4: INT }[size] ?? BIGINT, (bytes) =>
        BigInt.asIntN(size * 8, unsigned(bytes)),
      );
    case 0x6d:
      return short(FLOAT, (bytes) => (size === 4 ? bytes.readFloatLE() : bytes.readDoubleLE()));
    case 0x6a:
    case 0x6c:
      return short(
        sqlType('decimal', body.uint(1), body.uint(1)),
        (bytes) => unsigned(bytes.subarray(1)) * (bytes[0] ? 1n : -1n),
      );
    case 0x6f:
      if (size !== 8) break;
      return short(
        DATETIME,
        (bytes) =>
          new Date(YEAR_1900 + bytes.readInt32LE() * DAY_MS + Math.round(bytes.readUInt32LE(4) / 0.3)),
      );
    case 0x2a:
      return short(sqlType('datetime2', Infinity, size), (bytes) => {
        const time = (unsigned(bytes.subarray(0, -3)) * 1000n) / 10n ** BigInt(size);
        return new Date(YEAR_1 + Number(unsigned(bytes.subarray(-3))) * DAY_MS + Number(time));
      });
  }
  throw unsupported(`the TDS data type 0x${id.toString(16)}`);
}

const isChunked = (type: SqlType): boolean => type.size > (type.name === 'nvarchar' ? 4000 : 8000);

export function encodeType(type: SqlType): Buffer {
  const limit = (unit: number): Buffer => integer(isChunked(type) ? MAX : type.size * unit, 2);
  switch (type.name) {
    case 'nvarchar':
      return Buffer.from([0xe7, ...limit(2), ...COLLATION]);
    case 'varbinary':
      return Buffer.from([0xa5, ...limit(1)]);
    case 'decimal':
      return Buffer.from([0x6a, 17, type.size, type.scale]);
    case 'float':
      return Buffer.from([0x6d, 8]);
    case 'datetime':
      return Buffer.from([0x6f, 8]);
    case 'datetime2':
      return Buffer.from([0x2a, 7]);
    default:
      return Buffer.from([type.name === 'bit' ? 0x68 : 0x26, INTEGER_BYTES[type.name] ?? 0]);
  }
}

function encodeFixed(type: SqlType, value: Value): Buffer {
  if (typeof value === 'number') return Buffer.from(Float64Array.of(value).buffer);
  if (typeof value === 'bigint') {
    const size = INTEGER_BYTES[type.name];
    return size
      ? integer(value, size)
      : Buffer.from([Number(value >= 0n), ...integer(value < 0n ? -value : value, 16)]);
  }
  if (!(value instanceof Date)) return Buffer.alloc(0);
  const elapsed = value.getTime() - (type.name === 'datetime' ? YEAR_1900 : YEAR_1);
  const days = Math.floor(elapsed / DAY_MS);
  const time = elapsed - days * DAY_MS;
  if (type.name === 'datetime') return Buffer.concat([integer(days, 4), integer(Math.round(time * 0.3), 4)]);
  return Buffer.concat([integer(time * 10_000, 5), integer(days, 3)]);
}

export function encodeValue(type: SqlType, value: Value): Buffer {
  if (type.name !== 'nvarchar' && type.name !== 'varbinary') return sized(encodeFixed(type, value), 1);
  if (value === null) return integer(-1, isChunked(type) ? 8 : 2);
  const bytes = typeof value === 'string' ? Buffer.from(value, 'utf16le') : (value as Buffer);
  if (!isChunked(type)) return sized(bytes, 2);
  return Buffer.concat([integer(bytes.length, 8), sized(bytes, 4), Buffer.alloc(bytes.length > 0 ? 4 : 0)]);
}
