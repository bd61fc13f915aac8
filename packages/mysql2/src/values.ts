import mysql from 'mysql2';

const { LONGLONG, NEWDECIMAL } = mysql.TypedParameter;

export interface Bound {
  readonly values: unknown[];
  /** One mark for the type of each value. */
  readonly types: string;
}

/** mysql2 would send whole numbers as doubles and bigints as text, and the server's sums would lose digits. */
export function bind(given: readonly unknown[]): Bound {
  const values = new Array<unknown>(given.length);
  let types = '';
  for (let at = 0; at < given.length; at++) {
    const value = given[at] ?? null;
    values[at] = value;
    if (typeof value === 'string') {
      types += 's';
    } else if (typeof value === 'number' && !Number.isSafeInteger(value)) {
      if (!Number.isFinite(value))
        throw new TypeError(`Value ${at + 1} is ${value}, which MySQL cannot store.`);
      types += 'f';
    } else if (
      typeof value === 'number' ||
      (typeof value === 'bigint' && BigInt.asIntN(64, value) === value)
    ) {
      values[at] = LONGLONG(value);
      types += 'i';
    } else if (typeof value === 'bigint') {
      const unsigned = BigInt.asUintN(64, value) === value;
      values[at] = unsigned ? LONGLONG.unsigned(value) : NEWDECIMAL(String(value));
      types += unsigned ? 'u' : 'n';
    } else if (typeof value === 'symbol') {
      throw new TypeError(`Value ${at + 1} is a symbol, which MySQL cannot store.`);
    } else if (value instanceof Date && Number.isNaN(value.getTime())) {
      throw new TypeError(`Value ${at + 1} is an invalid Date.`);
    } else {
      types += `(${typeName(value)})`;
    }
  }
  return { values, types };
}

function typeName(value: unknown): string {
  if (value === null || typeof value !== 'object') return value === null ? 'null' : typeof value;
  const { constructor, type, unsigned } = value as {
    constructor?: { name: string };
    type?: number;
    unsigned?: boolean;
  };
  return constructor?.name === 'TypedParameter'
    ? `${type ?? ''}${unsigned ? 'u' : ''}`
    : (constructor?.name ?? '');
}
