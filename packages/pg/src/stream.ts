import { PoolError, type QueryRequest } from '@pool/core';
import { ignore } from '@pool/core/adapter';
import { serialize } from 'pg-protocol';
import { Call } from './call.js';
import { Turn } from './client-queue.js';
import type { PgConnection } from './connection.js';
import { passThrough, wayOf } from './query.js';
import type { Opened } from './sender.js';
import { SYNC, type Exchange } from './wire/exchange.js';
import { Reply } from './wire/reply.js';
import type { RowOptions } from './wire/rows.js';
import { bind, COMMIT, type WireValues } from './wire/script.js';
import { toWire } from './wire/values.js';

const FIRST_CHUNK_ROWS = 16;
const MOST_CHUNK_ROWS = 4096;
const CHUNK_BYTES = 256 * 1024;
const CLOSE = serialize.close({ type: 'P', name: '' });

/** Gives a statement's rows in chunks. The server makes each only when the reader asks for it. */
export async function* stream(connection: PgConnection, request: QueryRequest): AsyncGenerator<unknown[]> {
  if (!connection.writesOwnMessages)
    throw new PoolError('POOL_UNSUPPORTED', 'stream() does not work in the "pipeline" mode of pg.');
  const portal = new Portal(connection, request);
  // A tracer gets its span. pg's `query_timeout` is not meant for streams, so where that is set it gets none.
  const span = new Call(request, ignore);
  span.reply = new Reply(undefined, connection.types);
  if (wayOf(connection) === 'through' && !connection.internals.mayHaveQueryTimeout)
    passThrough(connection, span);
  try {
    connection.enqueue(portal);
    for (;;) {
      const rows = await portal.read();
      // Read before the yield: the link may go while the reader has these rows.
      const { isOver } = portal;
      if (rows.length > 0) yield rows;
      if (isOver) return;
      portal.fetch();
    }
  } catch (error) {
    span.fail(error);
    throw error;
  } finally {
    await portal.close();
    span.succeed();
  }
}

class Portal extends Turn {
  override readonly isStream = true;
  isOver = false;
  readonly #connection: PgConnection;
  readonly #request: QueryRequest;
  readonly #values: WireValues;
  readonly #reply: Reply;
  #failure: { error: unknown } | undefined;
  #exchange: Exchange | undefined;
  #isPaused = false;
  #wake: (() => void) | undefined;
  #chunkRows = FIRST_CHUNK_ROWS;
  #bytesBefore = 0;

  constructor(connection: PgConnection, request: QueryRequest) {
    super();
    this.#connection = connection;
    this.#request = request;
    this.#values = toWire(request.values);
    this.#reply = new Reply(request.native as RowOptions | undefined, connection.types);
  }

  async read(): Promise<unknown[]> {
    await this.#rest();
    const failure = this.#failure ?? this.#reply.parserFailure;
    if (failure !== undefined) throw failure.error;
    return this.#reply.rows.splice(0);
  }

  /** Chunks grow until they reach a size in bytes, so that wide rows take no more memory than narrow ones. */
  fetch(): void {
    const { bytesRead } = this.#connection.socket;
    const fitting = Math.ceil((this.#chunkRows * CHUNK_BYTES) / (bytesRead - this.#bytesBefore || 1));
    this.#chunkRows = Math.min(fitting, 4 * this.#chunkRows, MOST_CHUNK_ROWS);
    this.#isPaused = false;
    this.#connection.sender.link?.write(this.#execute());
  }

  async close(): Promise<void> {
    if (this.#isPaused && !this.isOver) this.#finish();
    await this.#rest();
  }

  submit(): void {
    const { sender, queue } = this.#connection;
    const { statement } = this.#request;
    queue.active = this;
    if (sender.link === undefined) return;
    if (sender.isBlocked) return sender.afterBackground(() => this.submit());
    let opened: Opened;
    try {
      opened = sender.open(statement, true);
    } catch (error) {
      return process.nextTick(() => this.#end({ error }));
    }
    const { exchange } = opened;
    sender.cleanliness.note(statement);
    const describe = serialize.describe({ type: 'P' });
    exchange.messages.push(serialize.parse({ text: statement.text }), bind('', this.#values), describe);
    exchange.messages.push(this.#execute());
    exchange.expect(this.#reply);
    exchange.onPause = (isLast) => {
      this.#isPaused = !isLast;
      if (isLast) this.#finish();
      else this.#wake?.();
    };
    this.#exchange = exchange;
    sender.send(exchange, () => this.#answered(opened));
  }

  handleError(error: unknown): void {
    this.#connection.failLink(error);
    this.#failure ??= { error };
    this.handleReadyForQuery();
  }

  handleReadyForQuery(): void {
    this.isOver = true;
    this.#wake?.();
  }

  #answered(opened: Opened): void {
    const { sender } = this.#connection;
    const { exchange } = opened;
    if (exchange.isLost) return this.handleError(exchange.error);
    sender.setStatus(exchange.status);
    const outcome = sender.recover(opened);
    if (outcome === 'retry') return this.submit();
    const failure = exchange.error === undefined ? undefined : { error: exchange.error };
    if (!opened.isWrapped || sender.status === 'I') return this.#end(failure);
    // In a failed transaction this rolls back.
    const commit = sender.newExchange().add(COMMIT).sync();
    sender.send(commit, () => {
      if (commit.isLost) return this.handleError(commit.error);
      sender.setStatus(commit.status);
      this.#end(failure ?? (commit.error === undefined ? undefined : { error: commit.error }));
    });
  }

  #end(failure: { error: unknown } | undefined): void {
    this.#failure = failure;
    this.#connection.endTurn(this);
  }

  #execute(): Buffer {
    this.#bytesBefore = this.#connection.socket.bytesRead;
    return Buffer.concat([serialize.execute({ rows: this.#chunkRows }), serialize.flush()]);
  }

  #finish(): void {
    this.#isPaused = false;
    if (this.#exchange !== undefined) this.#exchange.isSynced = true;
    this.#connection.sender.link?.write(Buffer.concat([CLOSE, SYNC]));
  }

  /** Waits until the server has nothing more to say. */
  async #rest(): Promise<void> {
    while (!this.#isPaused && !this.isOver) await new Promise<void>((resolve) => (this.#wake = resolve));
  }
}
