// Everything of mysql2's that is private or untyped. `checkInternals` holds each version to this shape.
import type { EventEmitter } from 'node:events';
import { createRequire } from 'node:module';
import type { Socket } from 'node:net';
import { PoolError } from '@pool/core';
import { ignore } from '@pool/core/adapter';
import mysql from 'mysql2';
import type { Connection, ConnectionOptions, Pool, QueryOptions } from 'mysql2';
import mysqlPromise from 'mysql2/promise';
import type * as promised from 'mysql2/promise';

export type Callback = (error: Error | null, result?: unknown, fields?: unknown) => void;

/** The payload lies between `offset` and `end`. */
export interface Packet {
  readonly buffer: Buffer;
  readonly offset: number;
  readonly end: number;
}

/** What mysql2 runs, one at a time. */
export interface Runnable {
  /** With no packet, sends the command. Otherwise takes a packet of its reply. Returns true once it is over. */
  execute(packet: Packet | undefined, connection: Base): boolean;
  onResult?: Callback | undefined;
}

export interface PreparedStatement {
  readonly id: number;
  readonly parameters: readonly unknown[];
  /** Missing from older versions. */
  readonly parameterCount?: number;
  execute(...args: unknown[]): Command;
  close(): unknown;
}

export interface Command extends Runnable, EventEmitter {
  readonly sql: string;
  readonly values: unknown;
  /** Of an execute, once it is prepared. */
  statement?: PreparedStatement;
}

export interface Greeting {
  readonly serverVersion: string;
  readonly connectionId: number;
  readonly capabilityFlags: number;
}

/** What mysql2 makes of its options. */
export interface Settings extends ConnectionOptions {
  host: string;
  port: number;
  charsetNumber: number;
  clientFlags: number;
}

export interface Base extends Omit<Connection, 'query' | 'execute' | 'prepare' | 'reset' | 'config'> {
  config: Settings;
  stream: Socket & { _host?: string };
  compressedSequenceId: number;
  /** Newer versions escape values by it. */
  serverStatus?: number;
  query(sql: unknown, values?: unknown, callback?: Callback): Command;
  execute(sql: unknown, values?: unknown, callback?: Callback): Command;
  prepare(sql: unknown, callback: Callback): Command;
  addCommand<T extends Runnable>(command: T): T;
  pause(): void;
  resume(): void;
  write(buffer: Buffer): void;
  writePacket(packet: Packet): void;
  startTLS(onSecure: unknown): void;
}

type Typed = (value: unknown) => unknown;

/** The exports whose values the typings lack or misdescribe. */
export const untyped = mysql as unknown as {
  Connection: { new (options: { config: Settings }): Base; prototype: Base };
  ConnectionConfig: {
    new (options: ConnectionOptions): Settings;
    getSSLProfile(name: string): object;
  };
  Pool: { prototype: Pool };
  /** Missing from older versions. */
  TypedParameter?: { LONGLONG: Typed & { unsigned: Typed }; NEWDECIMAL: Typed; JSON: Typed };
  createQuery(sql: unknown, values?: unknown, callback?: unknown, config?: Partial<Settings>): Command;
};

export const { PromisePool, PromisePoolConnection } = mysqlPromise as unknown as {
  PromisePool: new (pool: Pool, promise?: PromiseConstructor) => promised.Pool;
  PromisePoolConnection: new (connection: object, promise?: PromiseConstructor) => promised.PoolConnection;
};

/** Private methods that mysql2's promise wrapper calls in order to format a statement, if it has them. */
export const FORMATTING_METHODS = ['_sqlMode', '_resolveNamedPlaceholders'];

const NO_CACHE = { get: ignore, set: ignore, delete: ignore, clear: ignore };
const Query = untyped.createQuery('', undefined, undefined, {}).constructor as new (
  options: object,
  callback: unknown,
) => Command;

/** Refuses a version of mysql2 that lacks a member on which the pool's safety rests. */
export function checkInternals(wire: Base): void {
  const needed: [object, string[]][] = [
    [untyped.Connection.prototype, ['addCommand', 'write', 'writePacket', 'startTLS']],
    [wire, ['stream', 'sequenceId', 'compressedSequenceId', '_statements']],
    [wire.config, ['charsetNumber', 'clientFlags']],
    [new Query({ sql: '' }, undefined), ['execute', 'onResult', '_queryOptions']],
  ];
  for (const [owner, names] of needed) checkMembers(owner, names);
  // The pool keeps the prepared statements, since it knows when the server drops them.
  Reflect.set(wire, '_statements', NO_CACHE);
}

/** The same for an object that mysql2 hands over only once it is at work. */
export function checkMembers(owner: object, names: readonly string[]): void {
  const missing = names.filter((name) => !(name in owner));
  if (missing.length > 0) throw unsupportedVersion(missing.join(', '));
}

function unsupportedVersion(missing: string): PoolError {
  let version = '(of an unknown version)';
  try {
    ({ version } = createRequire(`${process.cwd()}/`)('mysql2/package.json') as { version: string });
  } catch {
    // A bundle has no such file.
  }
  const message = `mysql2 ${version} lacks ${missing}, which the pool needs. Upgrade @pool/mysql2, or install mysql2 3.27.`;
  return new PoolError('POOL_UNSUPPORTED', message);
}

/** mysql2 writes to a connection's settings, so each needs its own. */
export function copySettings(settings: Settings, changes?: ConnectionOptions): Settings {
  // Built by the constructor, it keeps the shape that mysql2's code is quick on.
  // Knex hides the password from enumeration.
  return Object.assign(new untyped.ConnectionConfig({}), settings, { password: settings.password }, changes);
}

export function isCommand(value: unknown): value is Command {
  return value instanceof Query;
}

export function optionsOf(query: Command): QueryOptions {
  return (query as Command & { _queryOptions: QueryOptions })._queryOptions;
}

/** mysql2's `createQuery`, but for its spread of an options object, which takes microseconds on Node 20. */
export function createQuery(sql: unknown, values: unknown, callback: unknown, config: Settings): Command {
  if (typeof sql !== 'object' || sql === null) return untyped.createQuery(sql, values, callback, config);
  if (typeof values === 'function') return createQuery(sql, undefined, values, config);
  const given = sql as { sql: unknown; values: unknown };
  const { rowsAsArray, infileStreamFactory } = config;
  const options = Object.assign({ rowsAsArray, infileStreamFactory, sql: given.sql, values }, given);
  options.values = values === undefined ? given.values : values;
  return new Query(options, callback);
}

/** Ends a command without a reply. If nobody listens to one that reports by events, the error is a warning. */
export function failCommand(command: Runnable & Partial<EventEmitter>, error: Error): void {
  if (command.onResult) command.onResult(error);
  else if (!emitError(command, error) && 'sql' in command)
    process.emitWarning(`A statement with no callback failed: ${error.message}`, 'PoolWarning');
  command.emit?.('end');
}

/** Returns whether anybody listens. An older version's stream passes the error on even after its reader has left. */
function emitError(command: Partial<EventEmitter>, error: Error): boolean {
  try {
    return command.emit?.('error', error) ?? false;
  } catch (thrown) {
    if (thrown !== error) throw thrown;
    return (command.listenerCount?.('error') ?? 0) > 0;
  }
}

export type Formatting = Pick<Connection, 'escape' | 'escapeId'> & {
  format(sql: string, values: unknown): string;
};

/** A connection's methods that format values, as they work by these settings and with no server. */
export function formatterFor(config: Settings): Formatting {
  return Object.assign(Object.create(untyped.Connection.prototype) as Formatting, {
    config,
    _sqlModeOverride: null,
  });
}

/** Has `standIn` report what `command` does. Its stream pauses and resumes `connection`. */
export function relayCommand(command: Command, standIn: Command, connection: object): void {
  Reflect.set(standIn, '_connection', connection);
  for (const event of ['fields', 'result', 'error', 'end'])
    command.on(event, (...args: unknown[]) => standIn.emit(event, ...args));
}
