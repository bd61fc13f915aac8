import type { Borrow } from '@pool/core';
import { guard, inCallerContext, refuse } from '@pool/core/adapter';
import type pg from 'pg';
import { failSubmittable } from './internals.js';
import { isSubmittable, ordinaryOptions, readQueryCall, rethrowAtCaller } from './query-call.js';
import type { QueryArguments, QueryCall, QueryCallback } from './query-call.js';
import { send } from './query.js';
import type { Session } from './session.js';

const INERT = new Set(['escapeIdentifier', 'escapeLiteral', 'getTypeParser', 'getTransactionStatus']);

/** The pool's side of a handle, for the drop-in. */
export const BEHIND = Symbol('session and borrow');
export type Handle = pg.Client & { [BEHIND]: { session: Session; borrow: Borrow } };

/** `lease.connection`: pg's Client, for one borrow. */
export function createHandle(session: Session, borrow: Borrow): pg.Client {
  return guard(session.client, borrow, { overrides: new Overrides(session, borrow), inert: INERT });
}

class Overrides {
  readonly #session: Session;
  readonly #borrow: Borrow;
  #wire: object | undefined;

  constructor(session: Session, borrow: Borrow) {
    this.#session = session;
    this.#borrow = borrow;
  }

  readonly query = (...args: QueryArguments): unknown => {
    const call = readQueryCall(args);
    if (isSubmittable(call.config)) return this.#submit(call.config, call.callback);
    if (this.#borrow.ended) return refuse(this.#borrow, [call.callback]);
    if (call.callback === undefined) {
      return new Promise((resolve, reject) => {
        this.#run(call, args, (error, result) => (error ? reject(error as unknown) : resolve(result)));
      }).catch(rethrowAtCaller);
    }
    this.#run(call, args, inCallerContext(call.callback));
    return undefined;
  };

  get [BEHIND](): Handle[typeof BEHIND] {
    return { session: this.#session, borrow: this.#borrow };
  }

  /** The protocol connection and its socket can send too. */
  get connection(): object {
    const { wire, socket } = this.#session;
    return (this.#wire ??= guard(wire, this.#borrow, { overrides: { stream: guard(socket, this.#borrow) } }));
  }

  get setTypeParser(): pg.Client['setTypeParser'] {
    return (...args: unknown[]) => {
      if (this.#borrow.ended) throw this.#borrow.refusal();
      const { client, internals } = this.#session;
      const { text, binary } = internals._types;
      Object.assign(internals._types, { text: { ...text }, binary: { ...binary } });
      this.#borrow.onEnd(() => Object.assign(internals._types, { text, binary }));
      client.setTypeParser(...(args as Parameters<pg.Client['setTypeParser']>));
    };
  }

  #run(call: QueryCall, [given]: QueryArguments, callback: QueryCallback): void {
    const session = this.#session;
    // A `query` that the user has put on the client expects the user's own arguments.
    const options = Object.hasOwn(session.client, 'query') ? undefined : ordinaryOptions(call);
    const request = this.#borrow.announce(
      typeof call.config.text === 'string' ? call.config.text : '',
      call.values as unknown[],
      options,
    );
    if (options === undefined) {
      // A copy, because pg writes the callback into the config, which callers reuse.
      const config = typeof given === 'string' ? given : (Object.create(call.config) as pg.QueryConfig);
      session.client.query(config as string, call.values as unknown[], callback);
      return;
    }
    send(session, request, (error, result) => {
      if (error) session.watcher?.failed(error);
      // Not inside pg's message loop, which an exception from the callback would break.
      if (call.callback === undefined) callback(error, result);
      else process.nextTick(callback, error ?? null, result);
    });
  }

  #submit(submittable: pg.Submittable, callback: QueryCallback | undefined): pg.Submittable {
    const borrow = this.#borrow;
    if (borrow.ended) {
      process.nextTick(() =>
        callback ? callback(borrow.refusal()) : failSubmittable(submittable, borrow.refusal()),
      );
      return submittable;
    }
    const { text, cursor } = submittable as { text?: string; cursor?: { text?: string } };
    borrow.announce(text ?? cursor?.text ?? '');
    // It writes to the wire by itself, and may send anything.
    borrow.markDirty();
    const submit = this.#session.client.query.bind(this.#session.client) as (...args: unknown[]) => unknown;
    submit(submittable, callback && inCallerContext(callback));
    return submittable;
  }
}
