// The little of MySQL's protocol that the pool reads and writes itself.
import type { Packet } from './internals.js';

export const IN_TRANSACTION = 0x1;
export const AUTOCOMMIT = 0x2;
const MORE_RESULTS = 0x8;
const SESSION_CHANGED = 0x4000;
export const QUERY_ATTRIBUTES = 0x800_0000;

const OK = 0x00;
const FILE_REQUEST = 0xfb;
const EOF = 0xfe;
const ERROR = 0xff;
const TRANSACTION_REPORTS = [3, 4, 5];

export const PING = Buffer.from([1, 0, 0, 0, 0x0e]);
export const RESET_CONNECTION = Buffer.from([1, 0, 0, 0, 0x1f]);

/** The packet for a statement in ASCII, which reads the same in every character set. */
export function queryPacket(sql: string, hasAttributes: boolean): Buffer {
  const packet = Buffer.from(`\0\0\0\0\x03${hasAttributes ? '\0\x01' : ''}${sql}`, 'latin1');
  packet.writeUIntLE(packet.length - 4, 0, 3);
  return packet;
}

/** The packet that runs a prepared statement which has no placeholders. */
export function executePacket(statementId: number): Buffer {
  const packet = Buffer.from([10, 0, 0, 0, 0x17, 0, 0, 0, 0, 0, 1, 0, 0, 0]);
  packet.writeUInt32LE(statementId, 5);
  return packet;
}

/** The length of the length-encoded number at `at`. */
export function widthAt(buffer: Buffer, at: number): number {
  const first = buffer.readUInt8(at);
  return first < 0xfc ? 1 : first === 0xfc ? 3 : first === 0xfd ? 4 : 9;
}

/** The position after the length-encoded string at `at`. */
export function afterString(buffer: Buffer, at: number): number {
  const width = widthAt(buffer, at);
  return (
    at + width + (width === 1 ? buffer.readUInt8(at) : buffer.readUIntLE(at + 1, Math.min(width - 1, 6)))
  );
}

/** What the server says about the session in its reply to one command. Most versions of mysql2 drop this. */
export class Reply {
  isComplete = false;
  /** `undefined` after an error, which carries none. */
  status: number | undefined;
  warnings = 0;
  /** MySQL holds back its report of a change until it next sends an OK packet. */
  reportsChange = false;
  #expects: 'result' | 'columns' | 'rows' = 'result';

  take({ buffer, offset, end }: Packet): void {
    const first = offset < end ? buffer[offset] : undefined;
    if (first === ERROR) {
      this.status = undefined;
      this.isComplete = true;
    } else if (this.#expects === 'result') {
      if (first === OK) this.#takeOk(buffer, offset, end);
      else if (first !== FILE_REQUEST) this.#expects = 'columns';
    } else if (first === EOF && end - offset < 9) {
      const status = buffer.readUInt16LE(offset + 3);
      this.reportsChange ||= (status & SESSION_CHANGED) !== 0;
      if (this.#expects === 'columns') this.#expects = 'rows';
      else this.#endResult(status, buffer.readUInt16LE(offset + 1));
    }
  }

  #takeOk(buffer: Buffer, offset: number, end: number): void {
    let at = offset + 1;
    at += widthAt(buffer, at);
    at += widthAt(buffer, at);
    const status = buffer.readUInt16LE(at);
    this.#endResult(status, buffer.readUInt16LE(at + 2));
    if ((status & SESSION_CHANGED) === 0 || at + 4 >= end) return;
    // MySQL also raises the flag, with nothing to report, at each start and end of a transaction.
    at = afterString(buffer, at + 4);
    if (at >= end) return;
    for (at += widthAt(buffer, at); at < end; at = afterString(buffer, at + 1))
      this.reportsChange ||= !TRANSACTION_REPORTS.includes(buffer.readUInt8(at));
  }

  #endResult(status: number, warnings: number): void {
    this.status = status;
    this.warnings += warnings;
    this.#expects = 'result';
    this.isComplete = (status & MORE_RESULTS) === 0;
  }
}

/** The error in an error packet, in the shape of mysql2's own. */
export function errorIn({ buffer, offset, end }: Packet): Error | null {
  if (buffer[offset] !== ERROR) return null;
  const sqlMessage = buffer.toString('utf8', offset + 9, end);
  return Object.assign(new Error(sqlMessage), {
    errno: buffer.readUInt16LE(offset + 1),
    sqlState: buffer.toString('latin1', offset + 4, offset + 9),
    sqlMessage,
  });
}
