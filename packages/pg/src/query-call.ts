import type pg from 'pg';
import type { RowOptions } from './wire/rows.js';

export type QueryCallback = (error: unknown, result?: unknown) => void;
export type QueryArguments = [config: unknown, values?: unknown, callback?: unknown];

/** The arguments of pg's `query`, in any of its forms. */
export interface QueryCall {
  readonly config: Partial<pg.QueryConfig> & RowOptions;
  readonly values: unknown;
  readonly callback: QueryCallback | undefined;
}

const NO_OPTIONS: RowOptions = {};

export function readQueryCall([first, second, third]: QueryArguments): QueryCall {
  if (first === undefined || first === null)
    throw new TypeError('Client was passed a null or undefined query');
  const config = (typeof first === 'string' ? { text: first } : first) as QueryCall['config'] & {
    callback?: unknown;
  };
  const valuesGiven = second && typeof second !== 'function';
  const callback = third ?? (typeof second === 'function' ? second : config.callback);
  if (callback && typeof callback !== 'function') throw new TypeError('callback is not a function');
  return {
    config,
    values: valuesGiven ? second : config.values,
    callback: (callback || undefined) as QueryCallback | undefined,
  };
}

export function isSubmittable(config: object): config is pg.Submittable {
  return typeof (config as Partial<pg.Submittable>).submit === 'function';
}

/** The row options of a call that the pool can prepare and batch. Any other call is left to pg. */
export function ordinaryOptions({ config, values }: QueryCall): RowOptions | undefined {
  const { text, name, rows, portal, binary, queryMode, query_timeout, submit } = config as Record<
    string,
    unknown
  >;
  const special = name ?? rows ?? portal ?? binary ?? queryMode ?? query_timeout ?? submit;
  if (special !== undefined || typeof text !== 'string' || (values !== undefined && !Array.isArray(values)))
    return undefined;
  const { rowMode, types } = config;
  // An array gives the types of the parameters.
  if (Array.isArray(types)) return undefined;
  return (rowMode ?? types) === undefined ? NO_OPTIONS : { rowMode, types };
}

/** As pg does, points the stack at the code that awaits the query and not at the socket. */
export function rethrowAtCaller(error: unknown): never {
  if (error instanceof Error) Error.captureStackTrace(error, rethrowAtCaller);
  throw error;
}
