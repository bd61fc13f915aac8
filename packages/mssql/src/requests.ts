import type mssql from 'mssql';
import { bind } from './parameters.js';

export type Row = Record<string, unknown>;

/** SQL of the adapter's own, with the values of its parameters by name. */
export interface OwnSql {
  readonly text: string;
  readonly values?: Readonly<Record<string, unknown>>;
}

/** Sends SQL while the link is free, and gives the first row that it returns. */
export type Ask = (text: string, values?: OwnSql['values']) => Promise<Row | undefined>;

export function bindAll(request: mssql.Request, values: OwnSql['values'] = {}): void {
  for (const [name, value] of Object.entries(values)) bind(request, name, value);
}

export function askWith(newRequest: () => mssql.Request): Ask {
  return async (text, values) => {
    const request = newRequest();
    bindAll(request, values);
    const { recordsets } = await (values ? request.query<Row>(text) : request.batch<Row>(text));
    return recordsets[0]?.[0];
  };
}
