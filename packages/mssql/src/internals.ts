// Every private or untyped member of mssql and tedious that the adapter uses, and the checks that they exist.
import { EventEmitter } from 'node:events';
import { createRequire } from 'node:module';
import type { Socket } from 'node:net';
import { PoolError } from '@pool/core';
import { ignore } from '@pool/core/adapter';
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
  readonly socket: Socket;
  /** Without it, the server is asked for `@@trancount`. */
  readonly inTransaction?: boolean;
  /** Without it, a connection that has changed its database is replaced. */
  databaseCollation?: unknown;
  /** Without it, nothing shares a reset's round trip. */
  getInitialSql?: () => string;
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
  readonly useUTC: boolean;
  readonly tdsVersion: string;
  readonly connectionIsolationLevel: number;
  serverName?: string;
}

export type Acquired = (error: unknown, connection?: object, config?: mssql.config) => void;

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
export async function createLink(config: mssql.config): Promise<Link> {
  const pool = new BasePool(config).on('error', ignore);
  // The copy that mssql 10 and 11 make of a credential has lost its methods.
  if (config.authentication !== undefined) pool.config.authentication = config.authentication;
  const factory = pool as unknown as { _poolCreate(): Promise<Link> };
  requireMembers(factory, { _poolCreate: 'function' });
  const link = await factory._poolCreate();
  requireMembers(link, { socket: 'object', config: 'object' });
  requireMembers(link.config, { options: 'object' });
  requireMembers(link.config.options, { connectionIsolationLevel: 'number' });
  return link;
}

/** mssql 10 and 11 keep a deep copy of a config, and later versions the object itself. */
export function copiesConfig(): boolean {
  const config = { server: '' };
  return new BasePool(config).config !== config;
}

/** Makes requests that run on `connection`. A request uses no more of its parent than this. */
export function requestsOn(connection: object, parseJSON?: boolean): () => mssql.Request {
  const config = { server: '', stream: false, arrayRowMode: false, parseJSON };
  const acquire = (_requester: unknown, callback: Acquired) => callback(null, connection, config);
  const parent = { connected: true, config, acquire, release: ignore };
  return () => new mssql.Request(parent as unknown as mssql.ConnectionPool);
}

/** Sends a request to nowhere, to see what mssql hands to a connection. */
export async function checkRequests(): Promise<void> {
  const operation = await new Promise<Partial<Operation>>((resolve) => {
    const request = requestsOn(Object.assign(new EventEmitter(), { execSqlBatch: resolve }))();
    requireMembers(request, { parent: 'object' });
    request.batch('select 1', () => resolve({}));
  });
  requireMembers(operation, { callback: 'function', sqlTextOrProcedure: 'string', paused: 'boolean' });
  operation.callback?.();
}

function requireMembers(owner: object, types: Record<string, string>): void {
  const missing = Object.keys(types).find((name) => typeof Reflect.get(owner, name) !== types[name]);
  if (missing === undefined) return;
  throw new PoolError(
    'POOL_UNSUPPORTED',
    `mssql: the pool needs \`${missing}\`, which mssql ${installedVersion()} or its tedious lacks. ` +
      'Install a version that @pool/mssql supports.',
  );
}

let version: string | undefined;

export function installedVersion(): string {
  try {
    version ??= (createRequire(import.meta.url)('mssql/package.json') as { version: string }).version;
  } catch {
    version = '(version unknown in a bundle)';
  }
  return version;
}

/** mssql puts its own global pool in place of a missing parent. */
export function setParent(child: object, parent: unknown): void {
  (child as { parent: unknown }).parent = parent;
}

/** Whether a Request streams, or the one that a Transaction or PreparedStatement is running. */
export function isStreaming(requester: unknown): boolean {
  const holder = requester as { stream?: unknown; _activeRequest?: { stream?: unknown } } | undefined;
  return (holder?._activeRequest ?? holder)?.stream === true;
}

/**
 * Resets the session, with `statements` behind tedious's replay of the login's SET options, which the reset
 * has wiped. Resolves to false if the statements could not be sent along.
 */
export function resetLink(link: Link, statements: string): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const { getInitialSql } = link;
    let sent = false;
    if (typeof getInitialSql === 'function') {
      link.getInitialSql = () => {
        sent = true;
        return `${getInitialSql.call(link)};\n${statements}`;
      };
    }
    try {
      link.reset((error) => (error ? reject(error) : resolve(sent)));
    } finally {
      delete link.getInitialSql;
    }
  });
}

/** Resuming a paused reply after its connection has closed makes tedious throw from an event handler. */
export function forgetReply(operation: Operation): void {
  operation.removeAllListeners('pause').removeAllListeners('resume');
}
