import { PoolError, type QueryRequest, type QueryResult } from '@pool/core';
import type pg from 'pg';
import type { Prepared } from './prepared/statement-cache.js';
import type { SettingPairs } from './session/settings.js';
import type { Reply } from './wire/reply.js';
import type { RowOptions } from './wire/rows.js';
import type { WireValues } from './wire/script.js';

export type Done = (error: unknown, result?: QueryResult) => void;

const NO_VALUES: WireValues = [];

/** One user's statement that the pool writes itself. */
export class Call {
  readonly request: QueryRequest;
  /** As in the request, unless a tracer has added a comment. */
  text: string;
  values: readonly unknown[] | undefined;
  done: Done;
  /** `done` takes pg's own result. */
  isNative: boolean;
  /** Its caller has an answer already, as after pg's `query_timeout`. */
  isSettled = false;
  /** Its first try failed before it could run, so it goes as pg would send it. */
  isPlain = false;
  wireValues = NO_VALUES;
  settings: SettingPairs | undefined = undefined;
  prepared: Prepared | undefined = undefined;
  reply: Reply | undefined = undefined;
  /** Where in its exchange it starts, has been given its values, and is final. */
  start = 0;
  bindsAt = 0;
  end = 0;

  constructor(request: QueryRequest, done: Done) {
    this.request = request;
    this.text = request.statement.text;
    this.values = request.values;
    this.done = done;
    this.isNative = request.native !== undefined;
  }

  get options(): RowOptions | undefined {
    return this.request.native as RowOptions | undefined;
  }

  succeed(): void {
    const { reply } = this;
    if (reply?.parserFailure !== undefined) return this.fail(reply.parserFailure.error);
    if (this.isSettled) return;
    this.isSettled = true;
    this.done(null, this.isNative ? (reply?.native() as pg.QueryResult & QueryResult) : reply?.portable());
  }

  fail(error: unknown): void {
    if (this.isSettled) return;
    this.isSettled = true;
    this.done(error ?? new PoolError('POOL_INVALID_QUERY', 'a value or a type parser threw nothing.'));
  }
}
