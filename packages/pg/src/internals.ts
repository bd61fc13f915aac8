// Every member of pg that is private or untyped. test/internals.test.ts renames each.
import { PoolError } from '@pool/core';
import type { EventEmitter } from 'node:events';
import { createRequire } from 'node:module';
import type { Socket } from 'node:net';
import pg from 'pg';
import textParsers from 'pg-types/lib/textParsers.js';
// pg-cursor imports these two in the same way. Older versions of pg export them nowhere else.
import Result from 'pg/lib/result.js';
import untypedUtils from 'pg/lib/utils.js';

export { Result };

// Typed here, since the drop-in exports it and users have no types for pg's file.
/** Users replace `prepareValue`, so it is looked up at each use. */
export const utils: { prepareValue: (value: unknown) => unknown } = untypedUtils;

/** pg's protocol connection. */
export interface Wire extends EventEmitter {
  readonly stream: Socket;
  connect(portOrPath: number | string, host?: string): void;
  requestSsl(): void;
}

/** Anything in a client's queue: pg's own Query, a cursor, a COPY stream, or work of the pool's. */
export interface Queued {
  readonly text?: unknown;
  readonly values?: unknown;
  readonly name?: string;
  readonly rows?: unknown;
  readonly cursor?: { readonly text?: unknown; readonly values?: unknown };
  readonly callback?: (error: unknown, result?: unknown) => void;
  /** Returns an error if it has sent nothing. */
  submit(wire: Wire): unknown;
  handleError(error: unknown, wire?: Wire): void;
}

interface Members {
  _queryQueue?: Queued[];
  queryQueue?: Queued[];
  _pulseQueryQueue?: () => void;
  readyForQuery?: boolean;
  connection: Wire & { parsedStatements?: Record<string, string>; submittedNamedStatements?: object };
  connectionParameters?: { query_timeout?: number | false };
  binary?: boolean;
  pipeline?: boolean;
  sslNegotiation?: string;
}

const RAW_TEXT = { getTypeParser: () => String };

export const Connection = (pg as unknown as { Connection: new (config: object) => Wire }).Connection;

function version(): string {
  try {
    return (createRequire(import.meta.url)('pg/package.json') as { version: string }).version;
  } catch {
    return 'in this bundle';
  }
}

function unsupported(member: string): PoolError {
  return new PoolError(
    'POOL_UNSUPPORTED',
    `pg ${version()} has no "${member}". @pool/pg works with pg 8.11 to 8.23: install one of those, or update @pool/pg.`,
  );
}

/** The private side of one client. It refuses a client that lacks what safety depends on. */
export class ClientInternals {
  readonly wire: Wire;
  readonly queue: Queued[];
  readonly #client: Members;

  constructor(client: pg.Client) {
    const members = (this.#client = client as unknown as Members);
    // Since the queue got its underscore, the old name is a getter that warns.
    const queue = members._queryQueue ?? (Object.hasOwn(members, 'queryQueue') && members.queryQueue);
    if (!Array.isArray(queue)) throw unsupported('_queryQueue');
    if (typeof members._pulseQueryQueue !== 'function') throw unsupported('_pulseQueryQueue');
    if (members.connection.parsedStatements === undefined) throw unsupported('parsedStatements');
    this.queue = queue;
    this.wire = members.connection;
  }

  /** For the members that exist only after login. */
  checkLoggedIn(): void {
    if (typeof this.#client.readyForQuery !== 'boolean') throw unsupported('readyForQuery');
  }

  get isReady(): boolean {
    return this.#client.readyForQuery === true;
  }

  /** pg then writes each query at once, and refuses any but its own. */
  get isPipelined(): boolean {
    return Boolean(this.#client.pipeline);
  }

  get isBinary(): boolean {
    return Boolean(this.#client.binary);
  }

  get mayHaveQueryTimeout(): boolean {
    const parameters = this.#client.connectionParameters;
    return parameters === undefined || Boolean(parameters.query_timeout);
  }

  get sslNegotiation(): string | undefined {
    return this.#client.sslNegotiation;
  }

  /** One of the pool's own statements, with rows of raw text. It has to be from the client's own copy of pg. */
  rawQuery(
    text: string,
    values: readonly unknown[] | undefined,
    callback: (error: unknown, result?: pg.QueryArrayResult<(string | null)[]>) => void,
  ): Queued {
    const { Query = pg.Query } = this.#client.constructor as { Query?: typeof pg.Query };
    const config = { text, values, rowMode: 'array', types: RAW_TEXT, callback };
    return new Query(config as pg.QueryConfig) as unknown as Queued;
  }

  /** Sends the next query of the queue, if none is running. */
  advance(): void {
    this.#client._pulseQueryQueue?.();
  }

  /** Makes pg prepare a named query again, or all of them. */
  forgetNamed(name?: string): void {
    const { connection } = this.#client;
    if (name === undefined) connection.parsedStatements = {};
    else Reflect.deleteProperty(connection.parsedStatements ?? {}, name);
  }

  /** The server has skipped the Parse of a named query, which newer versions of pg count on once it is written. */
  forgetSubmitted(name: string): void {
    Reflect.deleteProperty(this.#client.connection.submittedNamedStatements ?? {}, name);
  }
}

/** Fails a cursor, stream or other submittable that was never sent. */
export function failSubmittable(submittable: pg.Submittable, error: unknown): void {
  (submittable as unknown as Queued).handleError(error);
}

/** Whether pg's own Query ends with a Sync, or `undefined` if there is no telling. */
export function endsWithSync(query: Queued): boolean | undefined {
  return (query as { requiresPreparation?: () => boolean }).requiresPreparation?.();
}

/** pg-cursor's `close` waits for a ReadyForQuery, which a dead connection never sends. Only it listens with `once`. */
export function wakeCursors(wire: Wire): void {
  const wake = () => {
    for (const waiting of wire.rawListeners('readyForQuery'))
      if ('listener' in waiting) Reflect.apply(waiting, wire, []);
  };
  wire.on('newListener', (event) => event === 'readyForQuery' && setImmediate(wake));
  wake();
}

/** pg's own parsers for int2, int4 and oid, whatever users have set since. */
export const INTEGER_PARSERS = new Map<number, unknown>();
textParsers.init((oid, parser) => [21, 23, 26].includes(oid) && INTEGER_PARSERS.set(oid, parser));
