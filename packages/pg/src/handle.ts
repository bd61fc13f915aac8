import type { Borrow, QueryRequest } from '@pool/core';
import { guard, inCallerContext, refuse } from '@pool/core/adapter';
import type pg from 'pg';
import { Call, type Done } from './call.js';
import type { PgConnection } from './connection.js';
import { failSubmittable, type Queued } from './internals.js';
import { isSubmittable, ordinaryOptions, readQueryCall, rethrowAtCaller } from './query-call.js';
import type { QueryArguments, QueryCall, QueryCallback } from './query-call.js';
import { passThrough, pipelining, send, wayOf } from './query.js';
import { Reply } from './wire/reply.js';

const RULES = { inert: new Set(['escapeIdentifier', 'escapeLiteral', 'getTypeParser']) };
/** These cannot fail on a working connection, so they are answered at once and sent with the next statement. */
const PLAIN_BEGIN = /^\s*(?:(begin)(?: transaction)?|start transaction)\s*;?\s*$/i;

/** The pool's side of a handle, for the drop-in. */
export const BORROWED = Symbol('connection and borrow');
export type Handle = pg.Client & { [BORROWED]: { connection: PgConnection; borrow: Borrow } };

/** `lease.connection`: pg's Client, for one borrow. */
export function createHandle(connection: PgConnection, borrow: Borrow): pg.Client {
  connection.borrow = borrow;
  return guard(connection.client, borrow, RULES, new Overrides(connection, borrow));
}

class Overrides {
  readonly #connection: PgConnection;
  readonly #borrow: Borrow;
  #wire: object | undefined;

  constructor(connection: PgConnection, borrow: Borrow) {
    this.#connection = connection;
    this.#borrow = borrow;
  }

  query(...args: QueryArguments): unknown {
    const call = readQueryCall(args);
    const borrow = this.#borrow;
    const { config } = call;
    if (isSubmittable(config)) return this.#submit(config, call.callback);
    if (borrow.ended) return refuse(borrow, [call.callback]);
    const callback = call.callback && inCallerContext(call.callback);
    const options = wayOf(this.#connection) === 'pg' ? undefined : ordinaryOptions(call);
    let request: QueryRequest;
    try {
      const text = typeof config.text === 'string' ? config.text : '';
      request = borrow.announce(text, Array.isArray(call.values) ? call.values : undefined, options);
    } catch (error) {
      if (callback === undefined) return Promise.reject(error);
      process.nextTick(callback, error);
      return undefined;
    }

    if (options === undefined) return this.#leaveToPg(request, args[0], call, callback);
    if (callback !== undefined) {
      this.#send(request, (...outcome) => process.nextTick(callback, ...outcome));
      return undefined;
    }
    return new Promise((resolve, reject) => {
      this.#send(request, (error, result) => (result === undefined ? reject(error) : resolve(result)));
    }).catch(rethrowAtCaller);
  }

  get [BORROWED](): Handle[typeof BORROWED] {
    return { connection: this.#connection, borrow: this.#borrow };
  }

  /** The protocol connection and its socket can send too. */
  get connection(): object {
    const { internals, socket } = this.#connection;
    return (this.#wire ??= Object.defineProperty(guard(internals.wire, this.#borrow), 'stream', {
      value: guard(socket, this.#borrow),
    }));
  }

  getTransactionStatus(): string {
    const { preface, status } = this.#connection.sender;
    return preface.begin === undefined ? status : 'T';
  }

  setTypeParser(oid: number, ...rest: unknown[]): void {
    const borrow = this.#borrow;
    if (borrow.ended) throw borrow.refusal();
    const client = this.#connection.client as Record<'getTypeParser' | 'setTypeParser', unknown> as {
      getTypeParser(oid: number, format: unknown): unknown;
      setTypeParser(oid: number, format: unknown, parser: unknown): void;
    };
    const [format, parser] = typeof rest[0] === 'function' ? ['text', rest[0]] : rest;
    const before = client.getTypeParser(oid, format);
    client.setTypeParser(oid, format, undefined);
    const own = client.getTypeParser(oid, format) === before ? undefined : before;
    if (!borrow.isSetUp) borrow.onEnd(() => client.setTypeParser(oid, format, own));
    client.setTypeParser(oid, format, parser);
  }

  #send(request: QueryRequest, answer: Done): void {
    const connection = this.#connection;
    const done: Done = (error, result) => {
      const failure = this.#borrow.finished(
        request,
        result === undefined ? error : undefined,
        result?.rowCount,
      );
      if (failure === undefined) answer(null, result);
      else answer(failure);
    };
    const begin = request.statement.kind === 'begin' ? PLAIN_BEGIN.exec(request.statement.text) : null;
    if (begin === null || !pipelining.begin(connection, ['begin'])) return send(connection, request, done);

    const call = new Call(request, done);
    call.reply = new Reply(call.options, connection.types);
    call.reply.complete(begin[1] ? 'BEGIN' : 'START TRANSACTION');
    if (wayOf(connection) === 'directly' || passThrough(connection, call))
      queueMicrotask(() => call.succeed());
  }

  /** A named query or the like. It goes in the form in which it came, as a patch of `client.query` expects. */
  #leaveToPg(
    request: QueryRequest,
    given: unknown,
    call: QueryCall,
    callback: QueryCallback | undefined,
  ): unknown {
    const { statement } = request;
    const { config, values } = call;
    const text = typeof config.text === 'string' ? statement.text : config.text;
    // pg writes the callback into a config, which its owner may use again.
    const isKept = text === config.text && callback === undefined;
    const first =
      typeof given === 'string' ? text : isKept ? given : { ...config, name: config.name, text, values };
    const finish = (error: unknown, result?: unknown) =>
      this.#borrow.finished(
        request,
        error ?? undefined,
        (result as pg.QueryResult | undefined)?.rowCount ?? undefined,
      );
    const report = (error: unknown, result?: unknown) => {
      const failure = finish(error, result);
      callback?.(...((failure === undefined ? [error, result] : [failure]) as Parameters<QueryCallback>));
    };
    const returned = this.#connection.announced({ statement: statement.text ? statement : undefined }, () =>
      callback ? this.#pass(first, values, report) : this.#pass(first, values),
    );
    if (callback !== undefined) return returned;
    return Promise.resolve(returned).then(
      (result) => {
        const failure = finish(undefined, result);
        if (failure !== undefined) throw failure as Error;
        return result;
      },
      (error: unknown) => {
        throw finish(error) ?? error;
      },
    );
  }

  #pass(...args: unknown[]): unknown {
    const { client } = this.#connection;
    return (client.query.bind(client) as (...given: unknown[]) => unknown)(...args);
  }

  #submit(submittable: pg.Submittable, callback: QueryCallback | undefined): pg.Submittable {
    const borrow = this.#borrow;
    const query = submittable as unknown as Queued;
    const source = query.cursor ?? query;
    let request: QueryRequest;
    try {
      if (borrow.ended) throw borrow.refusal();
      request = borrow.announceStream(typeof source.text === 'string' ? source.text : '');
    } catch (error) {
      process.nextTick(() => (callback ? callback(error) : failSubmittable(submittable, error)));
      return submittable;
    }
    const statement = typeof source.text === 'string' ? request.statement : undefined;
    if (statement === undefined) borrow.markDirty();
    else if (statement.text !== source.text) Object.assign(source, { text: statement.text });
    this.#connection.announced({ statement, onEnd: (error) => void borrow.finished(request, error) }, () =>
      this.#pass(submittable, callback && inCallerContext(callback)),
    );
    return submittable;
  }
}
