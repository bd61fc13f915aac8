import type pg from 'pg';
import { INTEGER_PARSERS } from '../internals.js';

type Parser = (text: string) => unknown;
type Row = Record<string, unknown>;

/** A row of one of the pool's own statements. */
export type TextRow = (string | null)[];

/** The options of pg's query config that say how rows are built. */
export interface RowOptions {
  readonly rowMode?: 'array';
  readonly types?: pg.CustomTypesConfig;
}

/** How to read each column. An integer with pg's own parser has none, and never becomes a string. */
export type Parsers = readonly (Parser | undefined)[];

const MINUS = 0x2d;
const ZERO = 0x30;

/** The columns of a result, kept with a prepared statement so that they are described only once. */
export class Shape {
  readonly fields: readonly pg.FieldDef[];
  readonly #names: readonly string[];
  readonly #integerParsers: unknown[];
  /** Copying it gives every row the same hidden class, and makes `__proto__` a plain column. */
  readonly #blank: Row;
  #parsers: Parsers | undefined;
  /** The names for results to share, which is why they are frozen. */
  readonly columns: readonly string[];

  constructor(fields: readonly pg.FieldDef[]) {
    this.fields = fields;
    this.#names = fields.map((field) => field.name);
    this.columns = Object.freeze([...this.#names]);
    this.#integerParsers = fields.map((field) => INTEGER_PARSERS.get(field.dataTypeID));
    this.#blank = { ...Object.fromEntries(this.#names.map((name) => [name, null])) };
  }

  /** Each result has its own, because callers edit them. */
  copyFields(): pg.FieldDef[] {
    return this.fields.map((field) => {
      const Field = field.constructor as new (...members: unknown[]) => pg.FieldDef;
      const { name, tableID, columnID, dataTypeID, dataTypeSize, dataTypeModifier, format } = field;
      return new Field(name, tableID, columnID, dataTypeID, dataTypeSize, dataTypeModifier, format);
    });
  }

  /** Looked up for each result: users may change a parser at any time. */
  parsers(types: pg.CustomTypesConfig): Parsers {
    const known = this.#parsers;
    let same = known !== undefined;
    for (let at = 0; same && at < this.fields.length; at++) same = known?.[at] === this.#parser(types, at);
    return same && known ? known : (this.#parsers = this.fields.map((_, at) => this.#parser(types, at)));
  }

  #parser(types: pg.CustomTypesConfig, at: number): Parser | undefined {
    const lookUp = types as { getTypeParser(oid: number | undefined, format: 'text'): Parser | undefined };
    const parser = lookUp.getTypeParser(this.fields[at]?.dataTypeID, 'text');
    if (typeof parser !== 'function') throw new TypeError('getTypeParser did not return a function');
    return parser === this.#integerParsers[at] ? undefined : parser;
  }

  /** Reads the body of a DataRow. */
  readObject(bytes: Buffer, start: number, parsers: Parsers): Row {
    const row = { ...this.#blank };
    const names = this.#names;
    for (let column = 0, at = start + 2; column < names.length; column++) {
      const length = bytes.readInt32BE(at);
      at += 4;
      row[names[column] ?? ''] = length < 0 ? null : readValue(bytes, at, (at += length), parsers[column]);
    }
    return row;
  }
}

/** Reads the body of a DataRow, as text if there are no parsers. */
export function readArray(bytes: Buffer, start: number, parsers?: Parsers): unknown[] {
  const row = new Array<unknown>(bytes.readInt16BE(start));
  for (let column = 0, at = start + 2; column < row.length; column++) {
    const length = bytes.readInt32BE(at);
    at += 4;
    row[column] =
      length < 0 ? null : readValue(bytes, at, (at += length), parsers ? parsers[column] : String);
  }
  return row;
}

function readValue(bytes: Buffer, from: number, to: number, parse: Parser | undefined): unknown {
  if (parse !== undefined) return parse(bytes.toString('utf8', from, to));
  const negative = bytes[from] === MINUS;
  let value = 0;
  for (let at = negative ? from + 1 : from; at < to; at++) value = value * 10 + (bytes[at] ?? ZERO) - ZERO;
  return negative ? -value : value;
}
