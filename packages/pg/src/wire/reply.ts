import type { QueryResult } from '@pool/core';
import type pg from 'pg';
import { Result } from '../internals.js';
import { readArray, Shape, type Parsers, type RowOptions } from './rows.js';

const NO_COLUMNS = new Shape([]);

/** What the server answers to a user's statement, or to a text of several. */
export class Reply {
  shape: Shape | undefined = undefined;
  rows: unknown[] = [];
  tag = '';
  /** The server has taken the values, so the statement may have run. */
  isBound = false;
  /** Sent in the simple protocol, which takes several statements and needs no Sync. */
  isSimple = false;
  parameterTypes: number[] | undefined = undefined;
  /** A type parser has thrown. The statement itself is unharmed. */
  parserFailure: { error: unknown } | undefined = undefined;
  readonly #types: pg.CustomTypesConfig;
  readonly #rowMode: 'array' | undefined;
  #parsers: Parsers | undefined = undefined;
  #earlier: pg.QueryResult[] | undefined = undefined;

  constructor(options: RowOptions | undefined, clientTypes: pg.CustomTypesConfig) {
    this.#types = options?.types ?? clientTypes;
    this.#rowMode = options?.rowMode;
  }

  describe(fields: pg.FieldDef[]): void {
    if (this.tag !== '') this.#nextStatement();
    this.shape = new Shape(fields);
  }

  addRow(bytes: Buffer, start: number): void {
    const { shape } = this;
    if (shape === undefined || this.parserFailure !== undefined) return;
    try {
      const parsers = (this.#parsers ??= shape.parsers(this.#types));
      this.rows.push(
        this.#rowMode === 'array'
          ? readArray(bytes, start, parsers)
          : shape.readObject(bytes, start, parsers),
      );
    } catch (error) {
      this.parserFailure = { error };
    }
  }

  complete(tag: string): void {
    if (this.tag !== '') this.#nextStatement();
    this.tag = tag;
    this.shape ??= NO_COLUMNS;
  }

  /** Of several statements, the last one's. */
  portable(): QueryResult {
    const { rows, tag, shape = NO_COLUMNS } = this;
    const count = rows.length > 0 ? NaN : Number.parseInt(tag.slice(tag.lastIndexOf(' ') + 1), 10);
    return {
      rows: rows as QueryResult['rows'],
      rowCount: Number.isNaN(count) ? rows.length : count,
      columns: shape.columns,
    };
  }

  /** As pg gives it: an array for several statements. */
  native(): pg.QueryResult | pg.QueryResult[] {
    return this.#earlier ? [...this.#earlier, this.#result()] : this.#result();
  }

  #result(): pg.QueryResult {
    const { rows, tag, shape } = this;
    const result = new Result(this.#rowMode, this.#types);
    result.rows = rows;
    if (shape !== undefined) result.fields = shape.copyFields();
    if (rows.length > 0 && tag.startsWith('SELECT')) {
      result.command = 'SELECT';
      result.rowCount = rows.length;
    } else if (tag !== '') result.addCommandComplete({ text: tag });
    return result;
  }

  #nextStatement(): void {
    (this.#earlier ??= []).push(this.#result());
    this.shape = this.#parsers = undefined;
    this.rows = [];
    this.tag = '';
  }
}

/** The portable form of a result that pg has built. */
export function toPortable(results: pg.QueryResult | pg.QueryResult[]): QueryResult {
  const last = (Array.isArray(results) ? results.at(-1) : results) as Partial<pg.QueryResult> | undefined;
  const rows = (last?.rows ?? []) as QueryResult['rows'];
  return {
    rows,
    rowCount: last?.rowCount ?? rows.length,
    columns: last?.fields?.map((field) => field.name) ?? [],
  };
}
