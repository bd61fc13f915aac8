import { utils } from '../internals.js';
import type { WireValues } from './script.js';

export const MOST_VALUES = 65_535;
const NONE: WireValues = [];

/** Reads values as pg does, once. The caller may change them afterwards, and a second try sends the same. */
export function toWire(values: readonly unknown[] | undefined): WireValues {
  if (values === undefined || values.length === 0) return NONE;
  if (values.length > MOST_VALUES)
    throw new RangeError(
      `PostgreSQL takes at most ${MOST_VALUES} values in a statement, not ${values.length}`,
    );
  const read = new Array<string | Buffer | null>(values.length);
  for (let at = 0; at < values.length; at++) {
    const value = utils.prepareValue(values[at]) ?? null;
    if (typeof value === 'string' || value === null) read[at] = value;
    else if (Buffer.isBuffer(value)) read[at] = Buffer.from(value);
    else throw new TypeError(`prepareValue gave a ${typeof value} for $${at + 1}, not a string or a Buffer`);
  }
  return read;
}

/** pg writes an empty array as `{}`, which is also valid JSON, but for an object. */
export function isEmptyArray(value: unknown): boolean {
  return Array.isArray(value) && value.length === 0;
}
