import { once } from 'node:events';
import type { Socket } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import type { SqlError } from './errors.js';
import { PACKET_BODY_SIZE, integer, replyPacket, sized, text } from './framing.js';
import type { Column, SqlType, Typed, Value } from './values.js';
import { encodeType, encodeValue } from './wire-types.js';

export const Done = { batch: 0xfd, procedure: 0xfe, inProcedure: 0xff } as const;
export const Status = { more: 0x01, error: 0x02, count: 0x10, attention: 0x20 } as const;
export const Change = {
  database: 1,
  collation: 7,
  begin: 8,
  commit: 9,
  rollback: 10,
  reset: 18,
  routing: 20,
} as const;

const describe = (type: SqlType): Buffer => Buffer.concat([integer(0, 4), integer(1, 2), encodeType(type)]);

/** The tokens that answer one request. As on SQL Server, nothing leaves until a packet is full or the reply ends. */
export class Reply {
  private chunks: Buffer[] = [];
  private size = 0;
  private failed = false;
  /** Held back until it is known whether more follows. */
  private lastDone: Buffer | undefined;

  constructor(private readonly socket: Socket) {}

  token(id: number, ...parts: Buffer[]): void {
    this.releaseDone(Status.more);
    this.append(Buffer.concat([Buffer.of(id), ...parts]));
  }

  change(kind: number, ...values: Buffer[]): void {
    this.token(0xe3, sized(Buffer.concat([Buffer.of(kind), ...values]), 2));
  }

  /** Up to severity 10 this is information, not a failure. */
  error({ number, state, severity, message }: SqlError): void {
    const fields = [integer(number, 4), Buffer.of(state, severity), text(message.slice(0, 2047), 2)];
    const origin = [text('testbed'), text(''), integer(1, 4)];
    this.token(severity > 10 ? 0xaa : 0xab, sized(Buffer.concat([...fields, ...origin]), 2));
    this.failed ||= severity > 10;
  }

  /** Resolves to the number of rows. */
  async rows(columns: Column[], rows: Iterable<Value[]>, signal: AbortSignal): Promise<number> {
    this.token(
      0x81,
      integer(columns.length, 2),
      ...columns.flatMap(({ name, type }) => [describe(type), text(name)]),
    );
    let count = 0;
    for (const row of rows) {
      this.token(0xd1, ...columns.map(({ type }, at) => encodeValue(type, row[at] ?? null)));
      if (this.socket.writableNeedDrain) await once(this.socket, 'drain', { signal });
      // The client shares this event loop, and needs a turn to read or to cancel.
      if (++count % 500 === 0) await setImmediate(undefined, { signal });
    }
    return count;
  }

  outputParameter(name: string, { type, value }: Typed): void {
    this.token(0xac, integer(0, 2), text(name), Buffer.of(1), describe(type), encodeValue(type, value));
  }

  done(id: number, count?: number, flags = 0): void {
    this.releaseDone(Status.more);
    const status = flags | (this.failed ? Status.error : 0) | (count === undefined ? 0 : Status.count);
    this.lastDone = Buffer.concat([Buffer.of(id), integer(status, 4), integer(count ?? 0, 8)]);
    this.failed = false;
  }

  end(): void {
    if (!this.lastDone) this.done(Done.batch);
    this.releaseDone(0);
    this.socket.write(replyPacket(Buffer.concat(this.chunks), true));
  }

  private releaseDone(flags: number): void {
    if (!this.lastDone) return;
    this.lastDone.writeUInt8(this.lastDone.readUInt8(1) | flags, 1);
    this.append(this.lastDone);
    this.lastDone = undefined;
  }

  private append(bytes: Buffer): void {
    this.chunks.push(bytes);
    this.size += bytes.length;
    if (this.size <= PACKET_BODY_SIZE) return;
    let rest = Buffer.concat(this.chunks);
    for (; rest.length > PACKET_BODY_SIZE; rest = rest.subarray(PACKET_BODY_SIZE)) {
      this.socket.write(replyPacket(rest.subarray(0, PACKET_BODY_SIZE), false));
    }
    this.chunks = [rest];
    this.size = rest.length;
  }
}
