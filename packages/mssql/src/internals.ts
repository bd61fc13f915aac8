// Every private or untyped member of mssql and tedious that the adapter uses.
import type { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import mssql from 'mssql';

export type Done = (error?: Error | null, ...results: unknown[]) => void;

/** A tedious Request or BulkLoad. */
export interface Operation extends EventEmitter {
  callback: Done;
  readonly sqlTextOrProcedure?: string;
  readonly paused?: boolean;
}

/** A tedious Connection. Its class is not imported, because it must be the copy that mssql uses. */
export interface Link extends EventEmitter {
  readonly config: { readonly options: LinkOptions };
  readonly state: { readonly name: string };
  readonly socket: Socket;
  readonly inTransaction: boolean;
  readonly databaseCollation: unknown;
  sendLogin7Packet(): void;
  execSql(request: Operation): void;
  execSqlBatch(request: Operation): void;
  callProcedure(request: Operation): void;
  newBulkLoad(table: string, options: object, done: Done): Operation;
  execBulkLoad(load: Operation, rows: unknown): void;
  beginTransaction(done: Done, name?: string, isolationLevel?: number): void;
  commitTransaction(done: Done): void;
  rollbackTransaction(done: Done): void;
  reset(done: Done): void;
  cancel(): boolean;
}

export interface LinkOptions {
  readonly encrypt: boolean | 'strict';
  readonly useUTC: boolean;
  readonly tdsVersion: string;
  readonly connectionIsolationLevel: number;
}

export type Acquired = (error: unknown, connection?: object, config?: mssql.config) => void;

/** What Request, Transaction and PreparedStatement use of their parent. */
export interface Parent {
  readonly connected: boolean;
  readonly config: mssql.config;
  acquire(requester: unknown, callback: Acquired): unknown;
  release(connection: object): unknown;
}

interface InheritedMembers extends EventEmitter {
  config: mssql.config;
  collation: unknown;
  readonly driver: string;
  query: mssql.ConnectionPool['query'];
  batch: mssql.ConnectionPool['batch'];
  request(): mssql.Request;
  transaction(): mssql.Transaction;
}

/** mssql's ConnectionPool, typed so that a subclass can replace its getters. It makes no tarn pool by itself. */
export const BasePool = mssql.ConnectionPool as unknown as Omit<typeof EventEmitter, 'prototype'> &
  (new (config: mssql.config) => InheritedMembers);

/** The constructor gives `config` its defaults, in place. Errors that mssql passes on also reach the link. */
export function createLink(config: mssql.config): Promise<Link> {
  const factory = new BasePool(config).on('error', () => undefined);
  return (factory as unknown as { _poolCreate(): Promise<Link> })._poolCreate();
}

export function requestOn(parent: Parent): mssql.Request {
  return new mssql.Request(parent as unknown as mssql.ConnectionPool);
}

/** mssql puts its own global pool in place of a missing parent. */
export function setParent(child: object, parent: unknown): void {
  (child as { parent: unknown }).parent = parent;
}

/** True from the moment of failure, whereas `closed` is set after the running request has been told. */
export function isClosed(link: Link): boolean {
  return link.state.name === 'Final' || link.socket.destroyed;
}

/** tedious logs in over plain text when the server declines TLS, whatever `encrypt` says. */
export function requireEncryption(link: Link, refusal: () => Error): void {
  if (link.config.options.encrypt !== true) return;
  const sendLogin = link.sendLogin7Packet.bind(link);
  let secure = false;
  link.on('secure', () => (secure = true));
  link.sendLogin7Packet = () => {
    if (!secure) throw refusal();
    // A redirect negotiates anew.
    secure = false;
    sendLogin();
  };
}

/** Resuming a paused reply after its connection has closed makes tedious throw from an event handler. */
export function forgetReply(operation: Operation): void {
  operation.removeAllListeners('pause').removeAllListeners('resume');
}
