import { EventEmitter } from 'node:events';
import { ignore } from '@pool/core/adapter';
import mssql from 'mssql';
import { promiseOrCallback } from '../handle.js';
import { setParent } from '../internals.js';
import { ConnectionPool } from './connection-pool.js';
import type { CompatConfig } from './options.js';

type Listener = Parameters<EventEmitter['on']>[1];
type Callback = (error?: Error) => void;

/** The pool that `connect` opened, until it is closed. */
let current: ConnectionPool | undefined;
/** Holds the listeners that every global pool gets. */
const listeners = new EventEmitter();

class GlobalPool extends ConnectionPool {
  override close(): Promise<void>;
  override close(callback: Callback): this;
  override close(callback?: Callback): Promise<void> | this {
    if (current === this && !this.connecting) current = undefined;
    return callback === undefined ? super.close() : super.close(callback);
  }
}

export function connect(config: CompatConfig | string): Promise<ConnectionPool>;
export function connect(config: CompatConfig | string, callback?: Callback): ConnectionPool;
export function connect(config: CompatConfig | string, callback?: Callback) {
  if (current === undefined) {
    current = new GlobalPool(config);
    for (const event of listeners.eventNames())
      for (const listener of listeners.listeners(event)) current.on(event, listener as Listener);
  }
  const pool = current;
  const outcome = pool.connect().catch((error: unknown) => {
    // The next call may bring a better config.
    if (!pool.connected) pool.close().catch(ignore);
    throw error;
  });
  return promiseOrCallback(pool, outcome, callback as ((error: unknown) => void) | undefined);
}

export function close(): Promise<void>;
export function close(callback: Callback): ConnectionPool | null;
export function close(callback?: Callback): Promise<unknown> | ConnectionPool | null {
  const pool = current ?? null;
  const outcome: Promise<unknown> = pool?.close() ?? Promise.resolve(null);
  return promiseOrCallback(pool, outcome, callback as ((error: unknown) => void) | undefined);
}

export function on(event: string, listener: Listener): ConnectionPool | null {
  listeners.on(event, listener);
  return current?.on(event, listener) ?? null;
}

export function off(event: string, listener: Listener): ConnectionPool | null {
  listeners.off(event, listener);
  return current?.off(event, listener) ?? null;
}

/** The same class for `instanceof` and statics, but a missing parent means our global pool, never mssql's. */
function onGlobalPool<Class extends new (...args: never[]) => object>(stock: Class): Class {
  return new Proxy(stock, {
    construct(target, args: unknown[], newTarget) {
      const made = Reflect.construct(target, args, newTarget) as object;
      if (!args[0]) setParent(made, current ?? null);
      return made;
    },
  });
}

export const Request = onGlobalPool(mssql.Request);
export type Request = mssql.Request;
export const Transaction = onGlobalPool(mssql.Transaction);
export type Transaction = mssql.Transaction;
export const PreparedStatement = onGlobalPool(mssql.PreparedStatement);
export type PreparedStatement = mssql.PreparedStatement;

function onNewRequest<Method extends 'query' | 'batch'>(method: Method): mssql.ConnectionPool[Method] {
  return ((...args: unknown[]) => {
    const request = new Request();
    return Reflect.apply(request[method], request, args) as unknown;
  }) as mssql.ConnectionPool[Method];
}

export const query = onNewRequest('query');
export const batch = onNewRequest('batch');
