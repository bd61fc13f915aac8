import type pg from 'pg';
import { copyField, INTEGER_PARSERS } from '../internals.js';
import type { Field } from './row-decoder.js';

export type Parser = (text: string) => unknown;
type Row = Record<string, unknown>;

/** The columns of a result, kept with a prepared statement so that they are described only once. */
export class Shape {
  readonly fields: readonly pg.FieldDef[];
  readonly #names: string[];
  /** Copying it gives every row the same hidden class, and makes `__proto__` a plain column. */
  readonly #blank: Row;

  constructor(fields: readonly pg.FieldDef[]) {
    this.fields = fields;
    this.#names = fields.map((field) => field.name);
    this.#blank = Object.fromEntries(this.#names.map((name) => [name, null]));
  }

  /** Each result has its own, because callers edit them. */
  copyFields(): pg.FieldDef[] {
    return this.fields.map(copyField);
  }

  /** Looked up for each result: users may change a parser at any time. */
  parsers(types: pg.CustomTypesConfig): Parser[] {
    const lookUp = types as { getTypeParser(oid: number, format: 'text'): Parser };
    return this.fields.map((field) => lookUp.getTypeParser(field.dataTypeID, 'text'));
  }

  /** Which columns are integers that `parsers` would turn into plain numbers. */
  integers(parsers: Parser[]): boolean[] {
    return this.fields.map(
      ({ dataTypeID }, at) =>
        INTEGER_PARSERS.has(dataTypeID) && INTEGER_PARSERS.get(dataTypeID) === parsers[at],
    );
  }

  toObject(texts: Field[], parsers: Parser[]): Row {
    const row = { ...this.#blank };
    const names = this.#names;
    const values = parseInPlace(texts, parsers);
    for (let at = 0; at < values.length; at++) row[names[at] ?? ''] = values[at];
    return row;
  }
}

export function parseInPlace(texts: Field[], parsers: Parser[]): unknown[] {
  const values: unknown[] = texts;
  for (let at = 0; at < texts.length; at++) {
    const text = texts[at];
    const parse = parsers[at];
    if (typeof text === 'string' && parse !== undefined) values[at] = parse(text);
  }
  return values;
}
