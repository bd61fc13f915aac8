import type { QueryRequest } from '../driver.js';
import type { Engine } from '../engine.js';
import type { CallOptions } from '../options.js';
import { checkCallOptions } from '../resolve-options.js';
import { isSql } from './sql.js';
import type { TrackedStatement } from './statements.js';

/** One call of `query`. */
export class Request implements QueryRequest {
  readonly statement: TrackedStatement;
  readonly values: readonly unknown[] | undefined;
  readonly native: unknown;
  options: CallOptions | undefined = undefined;
  prepare: boolean;
  resetFollows = false;
  /** It was in a batch that failed, and must now run by itself. */
  alone = false;
  inTransaction = false;

  constructor(engine: Engine, text: string, values?: readonly unknown[], native?: unknown) {
    const statement = engine.statements.lookUp(text);
    this.statement = statement;
    this.values = values;
    this.native = native;
    this.prepare = statement.seenBefore && statement.preparable && engine.settings.statementCache;
  }
}

/** Reads the arguments of `query`, in either of its forms. */
export function parseRequest(engine: Engine, query: unknown, second: unknown, third: unknown): Request {
  const { compiler } = engine.statements.capability();
  let request: Request;
  let options = third;
  if (typeof query === 'string') {
    if (second !== undefined && !Array.isArray(second)) {
      throw engine.error('POOL_INVALID_QUERY', 'values must be an array: query(text, values, options).');
    }
    // Copied, because a queued call is sent after its caller has moved on.
    request = new Request(engine, query, second?.slice());
  } else if (!isSql(query)) {
    throw engine.error('POOL_INVALID_QUERY', 'query takes a string or a sql`...` template.');
  } else if (Array.isArray(second) || (second !== undefined && third !== undefined)) {
    throw engine.error('POOL_INVALID_QUERY', 'a template carries its own values: query(sql`...`, options).');
  } else {
    const { text, values } = compiler.compile(query);
    request = new Request(engine, text, values);
    options ??= second;
  }
  if (options !== undefined)
    request.options = checkCallOptions('query', options as CallOptions, engine.settings.name);
  return request;
}
