import { SqlError, unsupported } from '../errors.js';
import {
  BIT,
  TEXT,
  checkRange,
  commonType,
  compare,
  convert,
  sqlType,
  type SqlType,
  type Value,
} from '../values.js';

/** An expression whose names are resolved. A condition yields 1n, 0n, or null for unknown. */
export interface Bound {
  type: SqlType;
  get: (row: Value[]) => Value;
  /** The name of the column, if it is nothing but one. */
  name?: string;
  isCondition?: boolean;
}

export const constant = (type: SqlType, value: Value): Bound => ({ type, get: () => value });

export const cast = (operand: Bound, type: SqlType): Bound => ({
  type,
  get: (row) => convert(operand.get(row), operand.type, type),
});

/** Null if either side is. */
function binary(type: SqlType, left: Bound, right: Bound, apply: (a: Value, b: Value) => Value): Bound {
  return {
    type,
    get(row) {
      const [a, b] = [left.get(row), right.get(row)];
      return a === null || b === null ? null : apply(a, b);
    },
  };
}

export function comparison(operator: string, left: Bound, right: Bound): Bound {
  const type = commonType(left.type, right.type);
  const accepted = operator === '!=' ? '<>' : operator;
  const test = (a: Value, b: Value): bigint => BigInt(accepted.includes('<=>'.charAt(compare(a, b) + 1)));
  return { ...binary(BIT, cast(left, type), cast(right, type), test), isCondition: true };
}

export function connective(operator: string, left: Bound, right: Bound): Bound {
  const decisive = BigInt(operator === 'or');
  return {
    type: BIT,
    isCondition: left.isCondition && right.isCondition,
    get(row) {
      const a = left.get(row);
      if (a === decisive) return a;
      const b = right.get(row);
      return a === null && b !== decisive ? null : b;
    },
  };
}

// Typed for exact numbers; floats go through the same operators.
const OPERATIONS: Partial<Record<string, (a: bigint, b: bigint) => bigint>> = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => a / b,
  '%': (a, b) => a % b,
  '&': (a, b) => a & b,
};

export function arithmetic(operator: string, left: Bound, right: Bound): Bound {
  let type = commonType(left.type, right.type);
  if (type.name === 'nvarchar' && operator === '+') {
    return binary(TEXT, cast(left, TEXT), cast(right, TEXT), (a, b) => (a as string) + (b as string));
  }
  const operation = OPERATIONS[operator];
  if (!operation || /^(nvarchar|varbinary|bit|date)/.test(type.name))
    throw unsupported(`${operator} on ${type.name}`);
  let [leftType, rightType] = [type, type];
  if (type.name === 'decimal' && (operator === '*' || operator === '/')) {
    // The operands are scaled so that the plain integer operation has the scale of the result.
    const [a, b] = [left.type, right.type];
    const decimal = (scale: number): SqlType => sqlType('decimal', 38, scale);
    type = decimal(operator === '*' ? a.scale + b.scale : Math.max(6, a.scale + Math.min(b.size, 12) + 1));
    [leftType, rightType] = [decimal(operator === '*' ? a.scale : type.scale + b.scale), decimal(b.scale)];
  }
  return binary(type, cast(left, leftType), cast(right, rightType), (a, b) => {
    if (!b && '/%'.includes(operator)) throw new SqlError(8134, 'Divide by zero error encountered.');
    const result = operation(a as bigint, b as bigint);
    return type.name === 'float' ? result : checkRange(result, type);
  });
}
