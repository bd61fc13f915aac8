import { errorMonitor, type EventEmitter } from 'node:events';
import { setImmediate, setTimeout } from 'node:timers/promises';
import type { Borrow, Statement } from '@pool/core';
import { ignore, SetUpLog } from '@pool/core/adapter';
import type { PoolConnection } from 'mysql2';
import { callbackHandle } from '../handle.js';
import { isCommand, optionsOf, type Callback } from '../internals.js';
import type { Session } from '../session.js';

/** The stock pool does not await its listeners, so one may itself be waiting for this connection. */
const LISTENER_WAIT_MS = 1000;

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
  // A rejection stays unhandled, as it would on the stock pool.
  const ends = listeners
    .map((listener) => listener(handle))
    .map((outcome) => new Promise<void>((resolve) => void Promise.resolve(outcome).finally(resolve)));
  await Promise.race([Promise.all(ends), setTimeout(LISTENER_WAIT_MS, undefined, { ref: false })]);
  // Each answer may lead a listener to send another statement.
  do {
    await session.settle();
    await setImmediate();
  } while (session.state() === 'busy');
}

/** Does to a session that was reset what the listeners did to it when it was new. */
export async function replay(session: Session, handle: PoolConnection): Promise<void> {
  await logs.get(session)?.replay(
    ({ method, args }) =>
      new Promise<void>((resolve, reject) => {
        const done: Callback = (error) => (error ? reject(error) : resolve());
        (Reflect.get(handle, method) as Method)(...args, done);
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
    const send = Reflect.get(handle, method) as Method;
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
