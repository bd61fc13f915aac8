import { PromisePoolConnection, type Callback } from './internals.js';

type Method = (...args: unknown[]) => unknown;

/** mysql2's promise connection, over a guarded callback connection. */
export class PromiseHandle extends PromisePoolConnection {
  declare readonly Promise: PromiseConstructor;

  static {
    // The stock class runs these past the guard, on the socket itself.
    for (const name of ['close', 'destroy', 'createBinlogStream', 'pause', 'resume', 'unprepare']) {
      Reflect.set(this.prototype, name, function (this: PromiseHandle, ...args: unknown[]) {
        return (Reflect.get(this.connection, name) as Method).apply(this.connection, args);
      });
    }
    // For these it takes a stack trace on every call, where only a failure needs one.
    for (const name of ['query', 'execute', 'beginTransaction', 'commit', 'rollback']) {
      Reflect.set(this.prototype, name, function (this: PromiseHandle, sql?: unknown, values?: unknown) {
        refuseCallback(values);
        const args = name === 'query' || name === 'execute' ? [sql, values] : [];
        return this.Promise.resolve(call(this, name, args));
      });
    }
  }
}

export function refuseCallback(values: unknown): void {
  if (typeof values === 'function')
    throw new Error('Callback function is not available with promise clients.');
}

async function call({ connection }: PromiseHandle, name: string, args: unknown[]): Promise<unknown> {
  try {
    return await new Promise((resolve, reject) => {
      const done: Callback = (error, rows, fields) => (error ? reject(error) : resolve([rows, fields]));
      (Reflect.get(connection, name) as Method).call(connection, ...args, done);
    });
  } catch (error) {
    if (connection.config.trace && error instanceof Error) Error.captureStackTrace(error);
    throw error;
  }
}
