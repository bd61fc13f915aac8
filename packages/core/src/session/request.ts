import { AsyncResource } from 'node:async_hooks';
import type { QueryRequest, SessionSettings } from '../driver.js';
import type { CallOptions } from '../options.js';
import type { Purpose } from '../pool/waiter.js';
import { checkCallOptions } from '../resolve-options.js';
import type { RememberedStatement } from '../sql/statement-texts.js';
import { isOneQuery } from '../sql/statement.js';
import { isSql, type CompiledSql, type Sql } from '../sql/tag.js';
import type { SessionContext } from './context.js';

/** One statement on its way to the server. */
export class Request implements QueryRequest, Purpose {
  readonly kind = 'query';
  readonly statement: RememberedStatement;
  values: readonly unknown[] | undefined;
  readonly native: unknown;
  options: CallOptions | undefined = undefined;
  settings: SessionSettings | undefined = undefined;
  prepare: boolean;
  resetFollows = false;
  inTransaction = false;
  /** A batch has left it unrun, and it must now go by itself. */
  alone = false;
  /** For the `query` event. `sentAt` is set only while somebody listens. */
  waitMs = 0;
  sentAt: number | undefined = undefined;
  /** Called as it is handed to the driver. The driver's own API can overtake a borrow's queue until then. */
  onSend: (() => void) | undefined = undefined;
  private caller: AsyncResource | undefined = undefined;

  constructor(context: SessionContext, text: string, values?: readonly unknown[], native?: unknown) {
    const statement = context.texts.lookUp(text);
    this.statement = statement;
    this.values = values;
    this.native = native;
    this.prepare = statement.repeats && isOneQuery(statement) && context.env.config.statementCache;
  }

  /** Call it in the caller's async context, if the request may be sent or reported from another. */
  rememberCaller(): void {
    this.caller ??= new AsyncResource('PoolQuery');
  }

  inCaller<T>(work: () => T): T {
    return this.caller === undefined ? work() : this.caller.runInAsyncScope(work);
  }
}

/** Reads the arguments of `query` or `stream`, in either of their forms. */
export function parseRequest(
  context: SessionContext,
  query: unknown,
  second: unknown,
  third: unknown,
): Request {
  const { env, queries } = context;
  let request: Request;
  let options = third;
  if (typeof query === 'string') {
    if (second !== undefined && !Array.isArray(second)) {
      throw env.error('POOL_INVALID_QUERY', 'values must be an array: query(text, values, options).');
    }
    // Copied, because a queued call is sent after its caller has moved on.
    request = new Request(context, query, second?.slice());
  } else if (Array.isArray(second) || (second !== undefined && third !== undefined)) {
    throw env.error('POOL_INVALID_QUERY', 'a template carries its own values: query(sql`...`, options).');
  } else {
    const { text, values } = compile(context, query as Sql);
    request = new Request(context, text, values);
    options ??= second;
  }
  const count = request.values?.length ?? 0;
  if (count > queries.dialect.maxValues) {
    const message = `a statement takes at most ${queries.dialect.maxValues} values, and this one has ${count}. Send fewer rows at a time.`;
    throw env.error('POOL_INVALID_QUERY', message);
  }
  if (options !== undefined)
    request.options = checkCallOptions('query', options as CallOptions, env.config.name);
  return request;
}

export function compile({ env, compiler }: SessionContext, query: Sql): CompiledSql {
  if (!isSql(query)) throw env.error('POOL_INVALID_QUERY', 'query takes a string or a sql`...` template.');
  return compiler.compile(query);
}
