import type { Borrow, QueryRequest } from '@pool/core';
import { hintsOf, ignore, listenersDone, untilQuiet } from '@pool/core/adapter';
import type { PoolConnection } from 'mysql2';
import type { MysqlConnection } from '../connection.js';
import { dialect } from '../dialect.js';
import { BORROWED, callbackHandle } from '../handle.js';

type Method = (...args: unknown[]) => unknown;

/** Runs the 'connection' listeners of one connection. The adapter's resets keep what they do to its session. */
export class SetUp {
  /** Methods that they added or wrapped, which every borrower gets too. */
  patches: Record<string, unknown> = {};
  readonly #connection: MysqlConnection;

  constructor(connection: MysqlConnection) {
    this.#connection = connection;
  }

  async run(listeners: readonly ((connection: PoolConnection) => unknown)[], borrow: Borrow): Promise<void> {
    const handle = this.#handleFor(borrow);
    const ours: unknown[] = Object.values(handle);
    await listenersDone(listeners.map((listener) => listener(handle)));
    await untilQuiet({ settle: () => this.#connection.settle(), state: () => this.#connection.status() });
    this.patches = Object.fromEntries(Object.entries(handle).filter(([, value]) => !ours.includes(value)));
  }

  #handleFor(borrow: Borrow): PoolConnection {
    const handle = callbackHandle(this.#connection, this.#lifelong(borrow));
    const methods = (['query', 'execute'] as const).map((name) => {
      const send = Reflect.get(handle, name) as Method;
      // A wrapper that a listener puts around this is later called on each borrower's handle.
      function method(this: object | undefined, ...args: unknown[]) {
        return send.apply(this !== undefined && BORROWED in this ? this : handle, args);
      }
      return [name, method] as const;
    });
    return Object.assign(handle, Object.fromEntries(methods), { release: ignore });
  }

  /** As on the stock pool, listeners may keep their connection. What they change later ends at the next reset. */
  #lifelong(borrow: Borrow): Borrow {
    const late = new WeakSet<QueryRequest>();
    const announceLate = (text: string): QueryRequest => {
      const request = lateRequest(text);
      late.add(request);
      return request;
    };
    return {
      ended: false,
      isSetUp: true,
      refusal: () => borrow.refusal(),
      announce: (text, values) => (borrow.ended ? announceLate(text) : borrow.announce(text, values)),
      announceStream: (text) => (borrow.ended ? announceLate(text) : borrow.announceStream(text)),
      finished: (request, error, rowCount) => {
        if (!late.has(request)) return borrow.finished(request, error, rowCount);
        if (error) this.#connection.reportFailure(error as Error);
        return error;
      },
      afterRollback: (request) => borrow.afterRollback(request),
      limitToOneStatement: ignore,
      markDirty: () => (this.#connection.parts.session.isChanged = true),
      discard: () => borrow.discard(),
      onEnd: ignore,
    };
  }
}

function lateRequest(text: string): QueryRequest {
  return {
    statement: { text, ...hintsOf(text, dialect.syntax) },
    values: undefined,
    native: undefined,
    prepare: false,
    resetFollows: false,
    inTransaction: false,
    settings: undefined,
    inCaller: (work) => work(),
  };
}
