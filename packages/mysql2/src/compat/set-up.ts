import { errorMonitor, type EventEmitter } from 'node:events';
import type { Borrow, Statement } from '@pool/core';
import { ignore, listenersDone, SetUpLog, untilQuiet } from '@pool/core/adapter';
import type { PoolConnection } from 'mysql2';
import { dialect } from '../dialect.js';
import { BEHIND, callbackHandle } from '../handle.js';
import { isCommand, optionsOf, type Callback } from '../internals.js';
import type { Session } from '../session.js';

type Method = (...args: unknown[]) => EventEmitter | undefined;

interface Call {
  readonly method: 'query' | 'execute';
  readonly args: readonly unknown[];
}

/** What the 'connection' listeners did to one connection. */
export class SetUp {
  /** Methods that they added or wrapped, which every borrower gets too. */
  patches: Record<string, unknown> = {};
  readonly #session: Session;
  readonly #log = new SetUpLog<Call>(dialect.syntax);
  #announced: Statement | undefined;

  constructor(session: Session) {
    this.#session = session;
  }

  async run(listeners: readonly ((connection: PoolConnection) => unknown)[], borrow: Borrow): Promise<void> {
    const handle = this.#recordingHandle(borrow);
    const ours: unknown[] = Object.values(handle);
    await listenersDone(listeners.map((listener) => listener(handle)));
    await untilQuiet(this.#session);
    this.patches = Object.fromEntries(Object.entries(handle).filter(([, value]) => !ours.includes(value)));
  }

  /** Does to a session that was reset what the listeners did to it when it was new. */
  replay(borrow: Borrow, handle: PoolConnection): Promise<void> {
    return this.#log.replay(
      borrow,
      ({ method, args }) =>
        new Promise<void>((resolve, reject) => {
          const done: Callback = (error) => (error ? reject(error) : resolve());
          (Reflect.get(handle, method) as Method).call(handle, ...args, done);
        }),
    );
  }

  #recordingHandle(borrow: Borrow): PoolConnection {
    const handle = callbackHandle(this.#session, this.#lifelong(borrow));
    const recorders = (['query', 'execute'] as const).map((method) => {
      const send = Reflect.get(handle, method) as Method;
      const record = (given: unknown[], command: EventEmitter | undefined) =>
        this.#record(method, given, command);
      // A wrapper that a listener puts around this is later called on each borrower's handle.
      function recorder(this: object | undefined, ...given: unknown[]) {
        const command = send.apply(this !== undefined && BEHIND in this ? this : handle, given);
        if (!borrow.ended) record(given, command);
        return command;
      }
      return [method, recorder] as const;
    });
    return Object.assign(handle, Object.fromEntries(recorders), { release: ignore });
  }

  /** As on the stock pool, listeners may keep their connection. What they change later ends at the next reset. */
  #lifelong(borrow: Borrow): Borrow {
    const markDirty = () => this.#session.wire.markChanged();
    return {
      ended: false,
      isSetUp: true,
      refusal: () => borrow.refusal(),
      leftOpen: () => borrow.leftOpen(),
      afterRollback: (request) => borrow.afterRollback(request),
      announce: (text) => {
        const request = borrow.announce(text);
        this.#announced = request.statement;
        if (!request.statement.harmless) markDirty();
        return request;
      },
      markDirty,
      discard: () => borrow.discard(),
      onEnd: ignore,
    };
  }

  #record(method: Call['method'], given: unknown[], command: EventEmitter | undefined): void {
    const args = given.filter((arg) => typeof arg !== 'function' && arg !== undefined);
    const call = { method, args: args.map((arg) => (isCommand(arg) ? optionsOf(arg) : arg)) };
    const statement = this.#announced;
    let failed = false;
    command?.on(errorMonitor, () => (failed = true));
    command?.once('end', () => {
      // An error that went to a callback shows only in the session's status.
      if (statement && !failed && !this.#session.wire.statusIsStale) this.#log.record(statement, call);
    });
  }
}
