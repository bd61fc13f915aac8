// With wire.ts, everything of mysql2's that is private or untyped. test/internals.test.ts holds it to this shape.
import type { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import mysql from 'mysql2';
import type { Connection, ConnectionOptions, Pool, QueryOptions } from 'mysql2';
import mysqlPromise from 'mysql2/promise';
import type * as promised from 'mysql2/promise';

export type Callback = (error: Error | null, result?: unknown, fields?: unknown) => void;

export interface PreparedStatement {
  readonly parameterCount: number;
  execute(...args: unknown[]): Command;
  close(): unknown;
}

export type Result = unknown[] | { stateChanges?: { trackStateChange: string | null } };

export interface Command extends EventEmitter {
  readonly sql: string;
  readonly values: unknown;
  onResult: Callback | undefined;
  /** Of an execute, once it is prepared. */
  statement?: PreparedStatement;
  start: (packet: unknown, connection: unknown) => unknown;
  /** Ours: it is no news if the server reports that this command changed the session. */
  isOurs?: boolean;
  _rows?: Result[];
}

export interface StatementOptions extends QueryOptions {
  /** Ours: names the statement in the cache, apart from those of the user's own `execute`. */
  cacheKey?: string;
  statement?: PreparedStatement;
}

/** What mysql2 makes of its options. */
export interface Settings extends ConnectionOptions {
  host: string;
  port: number;
  charsetNumber: number;
}

export interface Base extends Omit<Connection, 'query' | 'execute' | 'prepare' | 'reset' | 'config'> {
  config: Settings;
  stream: Socket & { _host?: string };
  _command: Command | null | undefined;
  _commands: { readonly length: number };
  _paused: boolean;
  _isMariaDB: boolean;
  _handshakePacket: { serverVersion: string };
  _statements: {
    get(key: string): PreparedStatement | undefined;
    has(key: string): boolean;
    delete(key: string): boolean;
    clear(): void;
  };
  query(sql: unknown, values?: unknown, callback?: Callback): Command;
  execute(sql: unknown, values?: unknown, callback?: Callback): Command;
  prepare(sql: unknown, callback: Callback): Command;
  reset(callback: Callback): Command;
  addCommand(command: Command): Command;
  pause(): void;
  write(buffer: Buffer): void;
  startTLS(onSecure: unknown): void;
  _nextCommand(finished: Command): Command | undefined;
  _canPipeline(command: Command): boolean;
  _acceptsPipelinedCommands(): boolean;
  _fillPipeline(): void;
  _resetSequenceId(): void;
}

/** The exports whose values the typings lack or misdescribe. */
export const untyped = mysql as unknown as {
  Connection: {
    new (options: { config: Settings }): Base;
    statementKey(options: StatementOptions): string;
  };
  ConnectionConfig: {
    new (options: ConnectionOptions): Settings;
    getSSLProfile(name: string): object;
  };
  Pool: { prototype: Pool };
  createQuery(sql: unknown, values?: unknown, callback?: unknown, config?: Settings): Command;
};

export const { PromisePool, PromisePoolConnection } = mysqlPromise as unknown as {
  PromisePool: new (pool: Pool, promise?: PromiseConstructor) => promised.Pool;
  PromisePoolConnection: new (connection: object, promise?: PromiseConstructor) => promised.PoolConnection;
};

/** Private methods that mysql2's promise wrapper calls in order to format a statement. */
export const FORMATTING_METHODS = ['_sqlMode', '_resolveNamedPlaceholders'];

/** mysql2 writes to a connection's settings, so each needs its own. */
export function copySettings(settings: Settings, changes?: ConnectionOptions): Settings {
  // Built by the constructor, it keeps the shape that mysql2's code is quick on.
  return Object.assign(new untyped.ConnectionConfig({}), settings, changes);
}

export function isCommand(value: unknown): value is Command {
  return typeof value === 'object' && value !== null && '_queryOptions' in value;
}

export function optionsOf(query: Command): QueryOptions {
  return (query as Command & { _queryOptions: QueryOptions })._queryOptions;
}

const Query = untyped.createQuery('').constructor as new (options: object, callback: unknown) => Command;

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

/** Ends a command that reports by events. With nobody listening, the error becomes a warning. */
export function failCommand(command: Command, error: Error): void {
  if (command.listenerCount('error') > 0) command.emit('error', error);
  else process.emitWarning(`A statement with no callback failed: ${error.message}`, 'PoolWarning');
  command.emit('end');
}
