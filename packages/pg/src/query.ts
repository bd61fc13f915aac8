import type { BatchOutcome, QueryRequest, QueryResult } from '@pool/core';
import type pg from 'pg';
import { classify } from './errors.js';
import { Result } from './internals.js';
import { isTraced } from './patches.js';
import { Reset } from './reset.js';
import type { Session } from './session.js';
import { Exchange, RAW_TEXT, Step, type RowOptions } from './wire/exchange.js';
import type { Plan } from './wire/plans.js';

type PgResult = pg.QueryResult<Record<string, unknown>>;

/** Opens each batch. Both settings end with its implicit transaction. */
const BATCH_GUARD = `select pg_catalog.set_config('transaction_read_only', 'on', true),
  pg_catalog.set_config('statement_timeout', $1, true)`;
const GUARD_PLAN: Plan = { text: BATCH_GUARD, sentinel: undefined };

/** Joins pg's queue at once, so that it keeps its place among queries sent through pg's own API. */
export function query(session: Session, request: QueryRequest): Promise<QueryResult> {
  return new Promise((resolve, reject) => {
    send(session, request, (error, result) => (result === undefined ? reject(error) : resolve(result)));
  });
}

function send(
  session: Session,
  request: QueryRequest,
  done: (error: unknown, result?: QueryResult) => void,
): void {
  const { client, internals, plans } = session;
  const { statement, values } = request;
  // Only pg's own query takes a text that may hold several statements.
  const isSingle =
    values?.length || statement.preparable || statement.kind === 'begin' || statement.kind === 'end';
  if (!session.allowsExchanges || !isSingle) return sendPlain(session, request, done);
  const step = stepFor(session, request);
  // pg's query_timeout would take the reset's place out of the queue while its reply is still due.
  const mayTrail = statement.preparable && !internals.connectionParameters.query_timeout;
  // A stale plan is tried again after the reset, which must not then have undone the set-up.
  const withReset =
    request.resetFollows && mayTrail && !(session.wasSetUp && step.plan) && session.state() === 'idle';

  const exchange = new Exchange(session, [step], (error) => {
    // The reset went ahead of the second try.
    if (exchange.fellBack && withReset) session.sentReset = undefined;
    if (error) return done(error);
    if (exchange.fellBack) plans.revoke(statement);
    done(undefined, resultOf(session, step));
  });
  if (request.native === undefined) exchange.cancelsBefore = session.cancels;
  const reset = withReset ? new Reset(session) : undefined;
  exchange.trailer = reset?.takeMessage();
  client.query(exchange);
  if (reset !== undefined && exchange.written) session.sentReset = client.query(reset);
}

function sendPlain(
  session: Session,
  request: QueryRequest,
  done: (error: unknown, result?: QueryResult) => void,
): void {
  const { text } = request.statement;
  const options = request.native as RowOptions | undefined;
  // pg copies a config object slowly, so a bare text goes as it is.
  const config =
    (options?.rowMode ?? options?.types) ? { text, rowMode: options.rowMode, types: options.types } : text;
  session.announced((client) =>
    client.query(
      config as string,
      request.values as unknown[],
      (error: Error | null, results: PgResult | PgResult[]) => {
        if (error) return done(error);
        if (request.native !== undefined) return done(undefined, results as QueryResult);
        const last = Array.isArray(results) ? results.at(-1) : results;
        done(undefined, { rows: last?.rows ?? [], rowCount: last?.rowCount ?? last?.rows.length ?? 0 });
      },
    ),
  );
}

export function batch(
  session: Session,
  requests: readonly QueryRequest[],
  limitMs: number,
): Promise<BatchOutcome> {
  // A tracer would see one statement in place of all.
  if (!session.allowsExchanges || isTraced(session.client)) return Promise.resolve({ failedAt: 0 });
  return new Promise((resolve, reject) => {
    const guard = new Step(BATCH_GUARD, [limitMs], RAW_TEXT);
    if (requests.some((request) => request.prepare)) guard.plan = GUARD_PLAN;
    const steps = requests.map((request) => stepFor(session, request));
    const exchange = new Exchange(session, [guard, ...steps], (error) => {
      if (!error) resolve(steps.map((step) => resultOf(session, step)));
      else if (classify(error) === 'lost') reject(error);
      else resolve({ failedAt: Math.max(0, exchange.at - 1) });
    });
    session.client.query(exchange);
  });
}

function stepFor(session: Session, request: QueryRequest): Step {
  const step = new Step(request.statement.text, request.values, request.native as RowOptions | undefined);
  step.plan = session.plans.planFor(session, request);
  return step;
}

/** pg's own result for a drop-in or `lease.connection`, and the portable one otherwise. */
function resultOf(session: Session, { options, rows, tag, shape }: Step): QueryResult {
  const isSelect = rows.length > 0 && tag.startsWith('SELECT');
  if (options === undefined) {
    return {
      rows: rows as QueryResult['rows'],
      rowCount: isSelect ? rows.length : Number(/\d+$/.exec(tag)?.[0] ?? rows.length),
    };
  }
  const result = new Result(options.rowMode, options.types ?? session.internals._types);
  result.rows = rows;
  result.fields = shape?.copyFields() ?? [];
  if (isSelect) [result.command, result.rowCount] = ['SELECT', rows.length];
  else if (tag !== '') result.addCommandComplete({ text: tag });
  return result as QueryResult;
}
