import type { Socket } from 'node:net';

export const PACKET_BODY_SIZE = 4088;
export const HEADER_SIZE = 8;
const END_OF_MESSAGE = 0x01;

export interface Message {
  type: number;
  /** The client asks for a session reset before this request. */
  reset: boolean;
  /** The client cancelled this request while it was sending it. */
  ignore: boolean;
  body: Reader;
}

export function onMessage(socket: Socket, handle: (message: Message) => void): void {
  let unread: Buffer = Buffer.alloc(0);
  let bodies: Buffer[] = [];
  let reset = false;
  socket.on('data', (chunk: Buffer) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= HEADER_SIZE) {
      const [type, status, size] = [unread.readUInt8(0), unread.readUInt8(1), unread.readUInt16BE(2)];
      if (size < HEADER_SIZE) socket.destroy();
      if (socket.destroyed || unread.length < size) return;
      if (bodies.length === 0) reset = (status & 0x08) !== 0;
      bodies.push(unread.subarray(HEADER_SIZE, size));
      unread = unread.subarray(size);
      if (status & END_OF_MESSAGE) {
        handle({ type, reset, ignore: (status & 0x02) !== 0, body: new Reader(Buffer.concat(bodies)) });
        bodies = [];
      }
    }
  });
}

export function replyPacket(body: Buffer, last: boolean, type = 0x04): Buffer {
  const header = Buffer.from([type, last ? END_OF_MESSAGE : 0, 0, 0, 0, 0, 1, 0]);
  header.writeUInt16BE(HEADER_SIZE + body.length, 2);
  return Buffer.concat([header, body]);
}

export class Reader {
  offset = 0;
  constructor(readonly buffer: Buffer) {}

  get remaining(): number {
    return this.buffer.length - this.offset;
  }
  bytes(size: number): Buffer {
    if (size > this.remaining) throw new RangeError('The TDS message is cut short');
    return this.buffer.subarray(this.offset, (this.offset += size));
  }
  uint(size: number): number {
    return this.bytes(size).readUIntLE(0, size);
  }
  text(characters: number): string {
    return this.bytes(characters * 2).toString('utf16le');
  }
}

/** Little-endian two's complement. */
export function integer(value: number | bigint, size: number): Buffer {
  if (size <= 4 && value >= 0 && value < 256 ** size) {
    const bytes = Buffer.allocUnsafe(size);
    bytes.writeUIntLE(Number(value), 0, size);
    return bytes;
  }
  const digits = BigInt.asUintN(size * 8, BigInt(value)).toString(16);
  return Buffer.from(digits.padStart(size * 2, '0'), 'hex').reverse();
}

export function unsigned(bytes: Buffer): bigint {
  return bytes.reduceRight((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
}

export function sized(body: Buffer, prefixSize: number): Buffer {
  return Buffer.concat([integer(body.length, prefixSize), body]);
}

export function text(value: string, prefixSize = 1): Buffer {
  return Buffer.concat([integer(value.length, prefixSize), Buffer.from(value, 'utf16le')]);
}
