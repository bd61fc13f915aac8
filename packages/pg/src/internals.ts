// Every member of pg that is private or untyped. test/internals.test.ts holds pg to them.
import type { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import pg from 'pg';
import { DatabaseError } from 'pg-protocol';
import { Parser } from 'pg-protocol/dist/parser.js';
import textParsers from 'pg-types/lib/textParsers.js';
import type { Field } from './wire/row-decoder.js';

/** pg's protocol connection. */
export interface Wire extends EventEmitter {
  readonly stream: Socket;
  /** The statements that users have named, which pg believes the server to have. */
  parsedStatements: Record<string, string>;
  connect(portOrPath: number | string, host?: string): void;
  readonly _emitMessage: boolean;
  attachListeners(stream: Socket): void;
  requestSsl(): void;
  cancel(processID: number, secretKey: number): void;
  sendCopyFail(message: string): void;
}

export interface ClientInternals {
  readonly connection: Wire | undefined;
  readonly connectionParameters: { readonly query_timeout: number | false };
  readonly processID: number;
  readonly secretKey: number;
  readonly ssl: boolean | object;
  readonly sslNegotiation: string;
  readonly binary: boolean;
  readonly pipeline: boolean;
  readonly readyForQuery: boolean;
  readonly _activeQuery: object | null | undefined;
  readonly _queryQueue: object[];
  readonly _types: pg.CustomTypesConfig & { text: object; binary: object };
  unref(): void;
}

/** What pg's Client calls on the query that is running. */
export interface ActiveQuery extends pg.Submittable {
  callback: (error: unknown) => void;
  handleRowDescription(message: { fields: pg.FieldDef[] }): void;
  handleDataRow(message: { fields: Field[] }): void;
  handleCommandComplete(message: { text: string }): void;
  handleEmptyQuery(): void;
  handleCopyInResponse(wire: Wire): void;
  handleCopyData(): void;
  handleError(error: unknown): void;
  handleReadyForQuery(): void;
}

export interface NativeResult extends pg.QueryResult {
  addCommandComplete(message: { text: string }): void;
}

const untyped = pg as unknown as {
  Connection: new (config: { ssl: unknown; sslNegotiation: string; stream: unknown }) => Wire;
  Result: new (rowMode: string | undefined, types: pg.CustomTypesConfig) => NativeResult;
  /** Users replace `prepareValue`, so it is looked up at each use. */
  utils: { prepareValue: (value: unknown) => unknown };
};

export const { Connection, Result, utils } = untyped;

export function internalsOf(client: pg.Client): ClientInternals {
  return client as unknown as ClientInternals;
}

/** Reports each query that joins the client's queue, whatever way it came. */
export function onQueued({ _queryQueue: queue }: ClientInternals, queued: (query: object) => void): void {
  const push = (query: object) => {
    queued(query);
    return Array.prototype.push.call(queue, query);
  };
  Object.defineProperty(queue, 'push', { value: push });
}

/** Fails a cursor, stream or other submittable that was never sent. */
export function failSubmittable(submittable: pg.Submittable, error: unknown): void {
  (submittable as ActiveQuery).handleError(error);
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

export function copyField(field: pg.FieldDef): pg.FieldDef {
  const Field = field.constructor as new (...members: unknown[]) => pg.FieldDef;
  const { name, tableID, columnID, dataTypeID, dataTypeSize, dataTypeModifier, format } = field;
  return new Field(name, tableID, columnID, dataTypeID, dataTypeSize, dataTypeModifier, format);
}

interface Message {
  name: string;
  length: number;
  fields?: unknown;
}

const DATA_ROW = 0x44;
const OpenParser = Parser as unknown as new () => {
  parse(chunk: Buffer, callback: (message: Message) => void): void;
  handlePacket(offset: number, code: number, length: number, bytes: Buffer): Message;
};

/** Reads a DataRow's body, or gives `undefined` to leave that to pg. */
export type RowReader = (bytes: Buffer, start: number) => Field[] | undefined;

class RowParser extends OpenParser {
  private readonly readRow: RowReader;

  constructor(readRow: RowReader) {
    super();
    this.readRow = readRow;
  }

  override handlePacket(offset: number, code: number, length: number, bytes: Buffer): Message {
    const fields = code === DATA_ROW ? this.readRow(bytes, offset) : undefined;
    return fields ? { length, fields, name: 'dataRow' } : super.handlePacket(offset, code, length, bytes);
  }
}

/** Gives a connection pg's own parser with a quicker way to read rows. Call it before connecting. */
export function speedUpRows(wire: Wire, readRow: RowReader): void {
  // With a second copy of pg-protocol, errors would not be instances of pg.DatabaseError.
  if (DatabaseError !== pg.DatabaseError) return;
  wire.attachListeners = (stream) => {
    const parser = new RowParser(readRow);
    const emit = (message: Message) => {
      if (wire._emitMessage) wire.emit('message', message);
      wire.emit(message.name === 'error' ? 'errorMessage' : message.name, message);
    };
    stream.on('data', (chunk: Buffer) => parser.parse(chunk, emit));
  };
}

/** pg's own parsers for int2, int4 and oid, whatever users have set since. */
export const INTEGER_PARSERS = new Map<number, unknown>();
textParsers.init((oid, parser) => [21, 23, 26].includes(oid) && INTEGER_PARSERS.set(oid, parser));
