const MINUS = 0x2d;
const ZERO = 0x30;

export type Field = string | number | null;

/** The fields of a DataRow's body, as text, but for the columns marked as `integers`. */
export function decodeRow(bytes: Buffer, start: number, integers: readonly boolean[]): Field[] {
  const fields = new Array<Field>(bytes.readInt16BE(start));
  for (let field = 0, at = start + 2; field < fields.length; field++) {
    const length = bytes.readInt32BE(at);
    const from = at + 4;
    at = from + Math.max(length, 0);
    if (length < 0) fields[field] = null;
    else fields[field] = integers[field] ? readInteger(bytes, from, at) : bytes.toString('utf8', from, at);
  }
  return fields;
}

/** Making a string only to parse it is several times slower. */
function readInteger(bytes: Buffer, from: number, to: number): number {
  const negative = bytes[from] === MINUS;
  let value = 0;
  for (let at = negative ? from + 1 : from; at < to; at++) value = value * 10 + (bytes[at] ?? ZERO) - ZERO;
  return negative ? -value : value;
}
