import { errorMonitor, type EventEmitter } from 'node:events';
import type { Borrow, Statement } from '@pool/core';
import { ignore, listenersDone, SetUpLog, untilQuiet } from '@pool/core/adapter';
import type { PoolConnection } from 'mysql2';
import { callbackHandle } from '../handle.js';
import { isCommand, optionsOf, type Callback } from '../internals.js';
import type { Session } from '../session.js';

type Method = (...args: unknown[]) => EventEmitter | undefined;

interface Call {
  readonly method: 'query' | 'execute';
  readonly args: readonly unknown[];
}

const logs = new WeakMap<Session, SetUpLog<Call>>();

/** Calls the 'connection' listeners for a new connection, and notes what they do to its session. */
export async function announceConnection(
  listeners: readonly ((connection: PoolConnection) => unknown)[],
  session: Session,
  borrow: Borrow,
): Promise<void> {
  if (listeners.length === 0) return;
  const handle = recordingHandle(session, borrow);
  await listenersDone(listeners.map((listener) => listener(handle)));
  await untilQuiet(session);
}

/** Does to a session that was reset what the listeners did to it when it was new. */
export async function replay(session: Session, handle: PoolConnection): Promise<void> {
  await logs.get(session)?.replay(
    ({ method, args }) =>
      new Promise<void>((resolve, reject) => {
        const done: Callback = (error) => (error ? reject(error) : resolve());
        (Reflect.get(handle, method) as Method).call(handle, ...args, done);
      }),
  );
}

function recordingHandle(session: Session, borrow: Borrow): PoolConnection {
  const log = new SetUpLog<Call>();
  let announced: Statement | undefined;
  logs.set(session, log);
  const handle = callbackHandle(session, {
    get ended() {
      return borrow.ended;
    },
    isSetUp: true,
    refusal: () => borrow.refusal(),
    leftOpen: () => borrow.leftOpen(),
    afterRollback: (request) => borrow.afterRollback(request),
    announce(text) {
      const request = borrow.announce(text);
      announced = request.statement;
      return request;
    },
    markDirty: () => borrow.markDirty(),
    discard: () => borrow.discard(),
    // The event does not fire again, so the listeners that it adds stay for the connection's life.
    onEnd: ignore,
  });

  for (const method of ['query', 'execute'] as const) {
    const send = (Reflect.get(handle, method) as Method).bind(handle);
    Reflect.set(handle, method, (...given: unknown[]) => {
      if (borrow.ended) return send(...given);
      const args = given.filter((arg) => typeof arg !== 'function' && arg !== undefined);
      const call = { method, args: args.map((arg) => (isCommand(arg) ? optionsOf(arg) : arg)) };
      const command = send(...given);
      const statement = announced;
      let failed = false;
      command?.on(errorMonitor, () => (failed = true));
      command?.once('end', () => {
        // An error that went to a callback shows only in the session's status.
        if (statement && !failed && !session.wire.statusIsStale) log.record(statement, call);
      });
      return command;
    });
  }
  handle.release = ignore;
  return handle;
}
