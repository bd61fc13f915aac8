import { PoolError } from '@pool/core';
import { untyped } from './internals.js';
import { afterString } from './protocol.js';

const typed = untyped.TypedParameter;

const NUMERIC_TEXT = /^[\s+.-]*\d[\d\s:.+/eTZ-]{0,80}$/;
const TYPE = { TINY: 0x01, DOUBLE: 0x05, NULL: 0x06, LONGLONG: 0x08, NEWDECIMAL: 0xf6 };
const UNSIGNED = 0x80;

/** The values of one statement of the pool's own API, read at once and made ready for mysql2's `execute`. */
export class Bound {
  readonly values: unknown[];
  /** A statement keeps the types that its first values gave it, so it serves only values with the same marks. */
  marks = '';
  /** The server may take one of the strings for a number or a date. */
  hasNumericText = false;
  /** Whole numbers that this version of mysql2 cannot send as such, by position. */
  #integers: Map<number, bigint> | undefined;

  constructor(given: readonly unknown[]) {
    this.values = given.map((value, at) => this.#bind(value ?? null, at));
  }

  checkCount(placeholders: number): void {
    if (placeholders === this.values.length) return;
    const message = `the statement has ${placeholders} placeholders, but was given ${this.values.length} values.`;
    throw new PoolError('POOL_INVALID_QUERY', message);
  }

  /** Gives a function that corrects the packet of the execute, if it needs that. */
  rewriter(hasAttributes: boolean): ((packet: Buffer) => void) | undefined {
    const integers = this.#integers;
    return integers && ((packet) => writeIntegers(packet, this.values.length, integers, hasAttributes));
  }

  #bind(value: unknown, at: number): unknown {
    switch (typeof value) {
      case 'string':
        return this.#mark(this.#shapeOf(value), value);
      case 'number':
        if (Number.isSafeInteger(value)) return this.#bindInteger(value, at);
        if (!Number.isFinite(value))
          throw new TypeError(`Value ${at + 1} is ${value}, which MySQL cannot store.`);
        return this.#mark('f', value);
      case 'bigint':
        return this.#bindInteger(value, at);
      case 'boolean':
        return this.#mark('b', value);
      case 'object':
        return value === null ? this.#mark('0', null) : this.#bindObject(value, at);
      default:
        throw new TypeError(`Value ${at + 1} is a ${typeof value}, which MySQL cannot store.`);
    }
  }

  /** mysql2 would send whole numbers as doubles and bigints as text, and the server's sums would lose digits. */
  #bindInteger(value: number | bigint, at: number): unknown {
    const isSigned = typeof value === 'number' || BigInt.asIntN(64, value) === value;
    const fits = isSigned || BigInt.asUintN(64, value) === value;
    this.marks += !fits ? 'n' : !isSigned ? 'u' : value < 0 ? '-' : 'i';
    if (typed === undefined) {
      (this.#integers ??= new Map()).set(at, BigInt(value));
      return fits ? Number(value) : String(value);
    }
    if (!fits) return typed.NEWDECIMAL(String(value));
    return isSigned ? typed.LONGLONG(value) : typed.LONGLONG.unsigned(value);
  }

  #bindObject(value: object, at: number): unknown {
    if (Array.isArray(value)) {
      const message = `value ${at + 1} is an array, which could mean a list or JSON. Use sql.join(values) for a list, or sql.json(value).`;
      throw new PoolError('POOL_INVALID_QUERY', message);
    }
    if (value instanceof Date) {
      if (Number.isNaN(value.getTime())) throw new TypeError(`Value ${at + 1} is an invalid Date.`);
      return this.#mark('d', new Date(value));
    }
    if (ArrayBuffer.isView(value))
      return this.#mark('x', Buffer.from(new Uint8Array(value.buffer, value.byteOffset, value.byteLength)));
    if (value instanceof ArrayBuffer) return this.#mark('x', Buffer.from(new Uint8Array(value)));
    const prototype = Object.getPrototypeOf(value) as { constructor?: { name: string } } | null;
    if (prototype?.constructor?.name === 'TypedParameter') {
      const { type, unsigned } = value as { type: number; unsigned: boolean };
      return this.#mark(`(${type}${unsigned ? 'u' : ''})`, value);
    }
    if (prototype !== null && prototype.constructor?.name !== 'Object' && !('toJSON' in value))
      throw new TypeError(
        `Value ${at + 1} is an instance of a class, which MySQL cannot store. Use sql.json(value).`,
      );
    const json = JSON.stringify(value);
    return this.#mark('j', typed === undefined ? json : typed.JSON(json));
  }

  /** Where a statement expects a whole number, MySQL prepares it again for '1.5', and then keeps that type. */
  #shapeOf(text: string): string {
    if (!NUMERIC_TEXT.test(text)) return 's';
    this.hasNumericText = true;
    return `'${text.replace(/\d+/g, (digits) => (digits.length > 18 ? digits : '9'))}'`;
  }

  #mark(mark: string, value: unknown): unknown {
    this.marks += mark;
    return value;
  }
}

/** Turns doubles into integers, which take the same room, and digits into decimals. */
function writeIntegers(
  packet: Buffer,
  count: number,
  integers: Map<number, bigint>,
  hasAttributes: boolean,
): void {
  const countWidth = !hasAttributes ? 0 : count < 251 ? 1 : 3;
  const typeWidth = hasAttributes ? 3 : 2;
  let typeAt = 14 + countWidth + Math.ceil(count / 8) + 1;
  let valueAt = typeAt + count * typeWidth;
  for (let at = 0; at < count; at++, typeAt += typeWidth) {
    const type = packet.readUInt8(typeAt);
    const integer = integers.get(at);
    if (integer !== undefined && type === TYPE.DOUBLE) {
      packet.set([TYPE.LONGLONG, BigInt.asIntN(64, integer) === integer ? 0 : UNSIGNED], typeAt);
      packet.writeBigUInt64LE(BigInt.asUintN(64, integer), valueAt);
    } else if (integer !== undefined && type > TYPE.NEWDECIMAL) {
      packet.writeUInt8(TYPE.NEWDECIMAL, typeAt);
    }
    valueAt = type in WIDTHS ? valueAt + (WIDTHS[type] ?? 0) : afterString(packet, valueAt);
  }
}

const WIDTHS: Record<number, number> = {
  [TYPE.NULL]: 0,
  [TYPE.TINY]: 1,
  0x02: 2,
  0x03: 4,
  [TYPE.DOUBLE]: 8,
  [TYPE.LONGLONG]: 8,
};
