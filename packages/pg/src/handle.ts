import type { Borrow } from '@pool/core';
import { deliver, guard, inCallerContext, refuse } from '@pool/core/adapter';
import type pg from 'pg';
import { failSubmittable } from './internals.js';
import { isSubmittable, ordinaryOptions, readQueryCall, rethrowAtCaller } from './query-call.js';
import type { QueryArguments, QueryCallback } from './query-call.js';
import { query } from './query.js';
import type { Session } from './session.js';

const RULES = {
  inert: new Set(['escapeIdentifier', 'escapeLiteral', 'getTypeParser', 'getTransactionStatus']),
};

/** The pool's side of a handle, for the drop-in. */
export const BEHIND = Symbol('session and borrow');
export type Handle = pg.Client & { [BEHIND]: { session: Session; borrow: Borrow } };

/** `lease.connection`: pg's Client, for one borrow. */
export function createHandle(session: Session, borrow: Borrow): pg.Client {
  return guard(session.client, borrow, RULES, new Overrides(session, borrow));
}

class Overrides {
  readonly #session: Session;
  readonly #borrow: Borrow;
  #wire: object | undefined;

  constructor(session: Session, borrow: Borrow) {
    this.#session = session;
    this.#borrow = borrow;
  }

  query(...args: QueryArguments): unknown {
    const call = readQueryCall(args);
    if (isSubmittable(call.config)) return this.#submit(call.config, call.callback);
    if (this.#borrow.ended) return refuse(this.#borrow, [call.callback]);
    const options = this.#session.allowsExchanges ? ordinaryOptions(call) : undefined;
    const { text } = call.config;
    const request = this.#borrow.announce(
      typeof text === 'string' ? text : '',
      call.values as unknown[],
      options,
    );
    const callback = call.callback && inCallerContext(call.callback);
    if (options === undefined)
      return callback ? this.#pass(args[0], call.values, callback) : this.#pass(...args);
    const result = query(this.#session, request).catch((error: unknown) => {
      this.#session.watcher?.failed(error);
      return rethrowAtCaller(error);
    });
    if (callback === undefined) return result;
    deliver(result, (value) => callback(null, value), callback);
    return undefined;
  }

  get [BEHIND](): Handle[typeof BEHIND] {
    return { session: this.#session, borrow: this.#borrow };
  }

  /** The protocol connection and its socket can send too. */
  get connection(): object {
    const { wire, socket } = this.#session;
    return (this.#wire ??= Object.defineProperty(guard(wire, this.#borrow), 'stream', {
      value: guard(socket, this.#borrow),
    }));
  }

  setTypeParser(...args: Parameters<pg.Client['setTypeParser']>): void {
    if (this.#borrow.ended) throw this.#borrow.refusal();
    const { client, internals } = this.#session;
    const { text, binary } = internals._types;
    Object.assign(internals._types, { text: { ...text }, binary: { ...binary } });
    this.#borrow.onEnd(() => Object.assign(internals._types, { text, binary }));
    client.setTypeParser(...args);
  }

  #pass(...args: unknown[]): unknown {
    return this.#session.announced((client) =>
      (client.query.bind(client) as (...given: unknown[]) => unknown)(...args),
    );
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
    this.#pass(submittable, callback && inCallerContext(callback));
    return submittable;
  }
}
