import type { Socket } from 'node:net';
import { Stream } from 'node:stream';
import pg from 'pg';
import { parse, serialize } from 'pg-protocol';
import { classify } from '../errors.js';
import { SYNC, type Exchange, type TransactionStatus } from './exchange.js';

const code = (letter: string) => letter.charCodeAt(0);
const BIND_COMPLETE = code('2');
const COMMAND_COMPLETE = code('C');
const COPY_IN = code('G');
const DATA_ROW = code('D');
const EMPTY_QUERY = code('I');
const ERROR = code('E');
const NO_DATA = code('n');
const NOTICE = code('N');
const NOTIFICATION = code('A');
const PARAMETER_STATUS = code('S');
const PARAMETER_TYPES = code('t');
const PORTAL_SUSPENDED = code('s');
const READY = code('Z');
const ROW_DESCRIPTION = code('T');

const HEADER_BYTES = 5;
/** Above this, copying messages into one buffer costs more than it saves. */
const MOST_JOINED_BYTES = 256 * 1024;

const decoder = new Stream();
let decoded: unknown;
void parse(decoder as unknown as NodeJS.ReadableStream, (message) => (decoded = message));

/** Leaves the rare and intricate messages to pg's parser. */
function decode(message: Buffer): unknown {
  decoder.emit('data', message);
  return decoded;
}

/**
 * Stands between a client's socket and pg. The answers to exchanges are read here, in order and straight from
 * the socket's buffer. Everything else goes on to pg.
 */
export class Link {
  /** Written, or about to be, and not yet answered. */
  readonly inFlight: Exchange[] = [];
  readonly #socket: Socket;
  readonly #toPg: (bytes: Buffer) => void;
  readonly #onTag: (tag: string) => void;
  #unwritten: Buffer[] | undefined = undefined;
  /** The start of a message whose end is still to come. */
  #pieces: Buffer[] = [];
  #missingBytes = 0;
  /** The next description of columns is of a statement that is not being run. */
  #skipsDescription = false;

  /** Call it before the server has said anything. Gives `undefined` unless pg reads the socket as expected. */
  static attach(socket: Socket, onTag: (tag: string) => void): Link | undefined {
    const [toPg, ...others] = socket.listeners('data') as ((bytes: Buffer) => void)[];
    return toPg && others.length === 0 ? new Link(socket, toPg, onTag) : undefined;
  }

  private constructor(socket: Socket, toPg: (bytes: Buffer) => void, onTag: (tag: string) => void) {
    this.#socket = socket;
    this.#toPg = toPg;
    this.#onTag = onTag;
    socket.on('data', (chunk: Buffer) => this.#read(chunk));
    socket.off('data', toPg);
  }

  /** It leaves with the next `flush`. */
  enqueue(exchange: Exchange): void {
    this.inFlight.push(exchange);
    this.#unwritten = this.#unwritten?.concat(exchange.messages) ?? exchange.messages;
  }

  flush(): void {
    const messages = this.#unwritten;
    if (messages === undefined) return;
    this.#unwritten = undefined;
    let bytes = 0;
    for (const message of messages) bytes += message.length;
    if (messages.length === 1 || bytes > MOST_JOINED_BYTES)
      for (const message of messages) this.write(message);
    else this.write(Buffer.concat(messages, bytes));
    messages.length = 0;
  }

  /** More messages for the exchange that is running. */
  write(bytes: Buffer): void {
    if (this.#socket.writable) this.#socket.write(bytes);
  }

  inOneWrite(work: () => void): void {
    // The sockets of some runtimes cannot be corked.
    const socket: Partial<Socket> = this.#socket;
    socket.cork?.();
    try {
      work();
    } finally {
      socket.uncork?.();
    }
  }

  /** The link is gone. */
  fail(error: unknown): void {
    this.#unwritten = undefined;
    for (const exchange of this.inFlight.splice(0)) {
      exchange.error ??= error;
      exchange.isLost = true;
      exchange.end();
    }
  }

  #read(chunk: Buffer): void {
    let bytes = chunk;
    if (this.#pieces.length > 0) {
      this.#pieces.push(chunk);
      if ((this.#missingBytes -= chunk.length) > 0) return;
      bytes = Buffer.concat(this.#pieces);
      this.#pieces = [];
    }
    // Messages from `forPg` to `at` are pg's, and go to it in one piece.
    let forPg = 0;
    let at = 0;
    let end = HEADER_BYTES;
    while (end <= bytes.length && (end = at + 1 + bytes.readUInt32BE(at + 1)) <= bytes.length) {
      const exchange = this.inFlight[0];
      if (exchange !== undefined) {
        this.#take(exchange, bytes, at, end);
        forPg = end;
      }
      at = end;
      end = at + HEADER_BYTES;
    }
    if (at < bytes.length) {
      this.#pieces.push(bytes.subarray(at));
      this.#missingBytes = end - bytes.length;
    }
    if (forPg < at) this.#toPg(bytes.subarray(forPg, at));
  }

  #take(exchange: Exchange, bytes: Buffer, at: number, end: number): void {
    const body = at + HEADER_BYTES;
    switch (bytes[at]) {
      case DATA_ROW:
        return exchange.addRow(bytes, body);
      case BIND_COMPLETE:
        if (exchange.reply !== undefined) exchange.reply.isBound = true;
        return;
      case COMMAND_COMPLETE:
      case EMPTY_QUERY:
        return this.#complete(exchange, bytes, body, end - 1);
      case READY:
        exchange.status = String.fromCharCode(bytes.readUInt8(body)) as TransactionStatus;
        this.inFlight.shift();
        return exchange.end();
      case PARAMETER_TYPES:
        this.#skipsDescription = true;
        if (exchange.reply?.parameterTypes === undefined) return;
        for (let type = body + 2; type < end; type += 4)
          exchange.reply.parameterTypes.push(bytes.readUInt32BE(type));
        return;
      case ROW_DESCRIPTION:
        if (!this.#skipsDescription)
          exchange.reply?.describe((decode(bytes.subarray(at, end)) as { fields: pg.FieldDef[] }).fields);
        this.#skipsDescription = false;
        return;
      case NO_DATA:
        this.#skipsDescription = false;
        return;
      case PORTAL_SUSPENDED:
        return exchange.onPause?.(false);
      case ERROR:
        return this.#error(exchange, bytes.subarray(at, end));
      case COPY_IN:
        this.write(serialize.copyFail('No source stream defined'));
        // The server ignores a Sync while it waits for data.
        exchange.isSynced = false;
        return;
      case NOTICE:
      case NOTIFICATION:
      case PARAMETER_STATUS:
        return this.#toPg(bytes.subarray(at, end));
    }
  }

  #complete(exchange: Exchange, bytes: Buffer, from: number, to: number): void {
    const { reply } = exchange;
    if (reply !== undefined) {
      reply.complete(bytes.toString('latin1', from, to));
      if (reply.rows.length === 0) this.#onTag(reply.tag);
    }
    if (!exchange.advance()) return;
    if (!exchange.handsOver) return exchange.onPause?.(true);
    this.inFlight.shift();
    exchange.end();
  }

  #error(exchange: Exchange, message: Buffer): void {
    // pg may have its own copy of the protocol package, and programs test for pg's class.
    const error = Object.setPrototypeOf(decode(message), pg.DatabaseError.prototype) as pg.DatabaseError;
    this.#skipsDescription = false;
    if (error.severity !== 'ERROR' && classify(error) === 'lost') {
      exchange.error = error;
      this.#toPg(message);
    } else {
      exchange.error ??= error;
      if (!exchange.isSynced && !exchange.reply?.isSimple) this.write(SYNC);
      exchange.isSynced = true;
    }
  }
}
