import type { BatchCapability, PipeliningCapability, QueryRequest, QueryResult } from '@pool/core';
import { isOneQuery } from '@pool/core/adapter';
import { serialize } from 'pg-protocol';
import type pg from 'pg';
import { Batch } from './batch.js';
import { Call, type Done } from './call.js';
import type { PgConnection } from './connection.js';
import { patchingOf } from './patches.js';
import { Run } from './run.js';
import { Reply, toPortable } from './wire/reply.js';
import type { RowOptions } from './wire/rows.js';
import { isEmptyArray } from './wire/values.js';

/**
 * How a user's statement gets to the socket. The pool writes it `'directly'`, or takes it from pg after it has
 * passed `'through'` `client.query` for a tracer or `query_timeout` to see. Under other patches `'pg'` writes it.
 */
export function wayOf({ client, internals, writesOwnMessages }: PgConnection): 'directly' | 'through' | 'pg' {
  const patching = patchingOf(client);
  if (patching === 'other' || !writesOwnMessages || internals.isBinary) return 'pg';
  return patching === 'tracer' || internals.mayHaveQueryTimeout ? 'through' : 'directly';
}

export function run(connection: PgConnection, request: QueryRequest): Promise<QueryResult> {
  return new Promise((resolve, reject) => {
    send(connection, request, (error, result) => (result === undefined ? reject(error) : resolve(result)));
  });
}

/** Joins pg's queue at once, so that it keeps its place among queries sent through pg's own API. */
export function send(connection: PgConnection, request: QueryRequest, done: Done): void {
  const call = new Call(request, done);
  const way = wayOf(connection);
  if (way === 'pg')
    connection.announced({ statement: request.statement }, () => callClient(connection, call));
  else if (way === 'directly' || passThrough(connection, call)) connection.enqueue(new Run(connection, call));
}

function callClient({ client }: PgConnection, call: Call): void {
  const { text, values, options, done, isNative } = call;
  // pg copies a config object slowly, so a bare text goes as it is.
  const config = (options?.rowMode ?? options?.types) ? { text, ...options } : text;
  client.query(config as string, values as unknown[], (error: Error | null, result: pg.QueryResult) => {
    call.isSettled = true;
    if (error) done(error);
    else done(null, isNative ? (result as pg.QueryResult & QueryResult) : toPortable(result));
  });
}

/** Shows a call to `client.query`, and takes it back from pg. False if pg has refused it, and will answer it. */
export function passThrough(connection: PgConnection, call: Call): boolean {
  const query = connection.queue.capture(() => callClient(connection, call));
  if (query === undefined) return false;
  call.text = query.text as string;
  call.values = query.values as unknown[] | undefined;
  call.isNative = true;
  call.done = (error, result) => query.callback?.(error, result);
  return true;
}

export const batches: BatchCapability<PgConnection> = {
  accepts(connection, { native, values }) {
    const { sender } = connection;
    // A transaction pooler resets nothing between its clients either, so a batch changes nothing there.
    if (!sender.isTransactionPooled && !(sender.allowsPipelining && sender.cleanliness.separatesCallers))
      return false;
    return wayOf(connection) !== 'pg' && !(native === undefined && values?.some(isEmptyArray));
  },

  run: (connection, requests, report) =>
    new Promise((resolve, reject) => {
      let isOver = false;
      const isShown = wayOf(connection) === 'through';
      const calls: Call[] = [];
      requests.forEach((request, at) => {
        const call = new Call(request, (error, result) => {
          if (isOver) return;
          if (result === undefined) report.failed(at, error);
          else report.succeeded(at, result);
        });
        try {
          if (!isShown || request.inCaller(() => passThrough(connection, call))) calls.push(call);
        } catch (error) {
          report.failed(at, error);
        }
      });
      const finish = (error?: unknown) => {
        isOver = true;
        // Their spans and timers have to end, though the pool will run them again or fail them by itself.
        for (const call of isShown ? calls : [])
          if (!call.isSettled) call.fail(error ?? new Error('Left its batch, to be run alone'));
        if (error === undefined) resolve();
        else reject(error);
      };
      connection.enqueue(new Batch(connection, calls, finish));
    }),
};

export const pipelining = {
  begin(connection, statements) {
    const { sender } = connection;
    if (!sender.allowsPipelining || sender.isBlocked || connection.status() !== 'idle') return false;
    sender.preface.defer(statements);
    sender.flushSoon();
    return true;
  },

  commit(connection, request) {
    const { sender, types } = connection;
    const way = wayOf(connection);
    // Deferred triggers have to see the borrower's settings.
    const isPlain = sender.preface.begin === undefined && !sender.settings.isDue && !sender.isBlocked;
    if (!sender.allowsPipelining || way === 'pg' || !isPlain || connection.status() !== 'transaction')
      return undefined;
    // pg's timer would report a timeout, and leave the next borrower waiting.
    if (connection.internals.mayHaveQueryTimeout) return undefined;

    return new Promise((resolve, reject) => {
      const call = new Call(request, (error, result) => (result ? resolve(result) : reject(error)));
      if (way === 'through' && !passThrough(connection, call)) return;
      const exchange = sender.newExchange();
      const reply = (call.reply = new Reply(request.native as RowOptions | undefined, types));
      reply.isSimple = true;
      exchange.messages.push(serialize.query(call.text));
      exchange.expect(reply);
      sender.cleanliness.note(request.statement);
      sender.enqueueInBackground(exchange, () =>
        exchange.error === undefined || reply.tag === 'COMMIT' ? call.succeed() : call.fail(exchange.error),
      );
      // By then the next borrower, if one is waiting, has sent both in one write.
      process.nextTick(() => (sender.preface.begin ? sender.link?.flush() : sender.flushPreface()));
    });
  },

  // A function may reach beyond the transaction, as dblink does.
  mayFollowCommit: ({ statement }) => isOneQuery(statement) && !statement.callsUnknown,
} satisfies PipeliningCapability<PgConnection>;
