import { SqlError } from '../errors.js';
import {
  BIT,
  FLOAT,
  INT,
  NULL,
  commonType,
  sqlType,
  type Column,
  type SqlType,
  type Typed,
  type Value,
} from '../values.js';
import { variable, type Frame } from './execution.js';
import { aggregate, callFunction } from './functions.js';
import { grammar } from './grammar.js';
import { arithmetic, cast, comparison, connective, constant, type Bound } from './operators.js';
import type { Path, Tokens } from './tokens.js';

/** What an expression can see. Binding it notes which columns it uses, and whether it aggregates. */
export interface Scope {
  frame: Frame;
  alias: string;
  columns: Column[];
  used: Set<number>;
  group?: { rows: Value[][] };
}
/** Names are resolved each time a statement runs, as the tables that they refer to may be new. */
export type Expression = (scope: Scope) => Bound;

export const scopeOf = (frame: Frame, columns: Column[] = [], alias = ''): Scope => ({
  frame,
  alias,
  columns,
  used: new Set(),
});

export function evaluate(frame: Frame, expression: Expression): Typed {
  const { type, get } = expression(scopeOf(frame));
  return { type, value: get([]) };
}

export function columnIndex(columns: Column[], name: string): number {
  const at = columns.findIndex((column) => column.name.toLowerCase() === name.toLowerCase());
  if (at < 0) throw new SqlError(207, `Invalid column name '${name}'.`, 'scope');
  return at;
}

function column([name, qualifier]: Path): Expression {
  return ({ columns, alias, used }) => {
    if (qualifier && qualifier.toLowerCase() !== alias.toLowerCase()) {
      throw new SqlError(
        4104,
        `The multi-part identifier "${qualifier}.${name}" could not be bound.`,
        'scope',
      );
    }
    const at = columnIndex(columns, name);
    used.add(at);
    return { name, type: columns[at]?.type ?? NULL, get: (row) => row[at] ?? null };
  };
}

function numberLiteral(text: string): Bound {
  if (/e/i.test(text)) return constant(FLOAT, Number(text));
  const [whole = '', fraction] = text.split('.');
  const value = BigInt(whole + (fraction ?? ''));
  if (fraction === undefined && value < 2 ** 31) return constant(INT, value);
  return constant(sqlType('decimal', text.replace('.', '').length, fraction?.length), value);
}

function literal(tokens: Tokens): Bound | undefined {
  if (tokens.accept('null')) return constant(NULL, null);
  const string = tokens.take('string');
  if (string !== undefined) return constant(sqlType('nvarchar', string.length || 1), string);
  const hex = tokens.take('binary')?.slice(2);
  if (hex !== undefined)
    return constant(sqlType('varbinary'), Buffer.from(hex.length % 2 ? `0${hex}` : hex, 'hex'));
  const number = tokens.take('number');
  return number === undefined ? undefined : numberLiteral(number);
}

function parseCase(tokens: Tokens): Expression {
  const subject = tokens.sees('when') ? undefined : parseValue(tokens);
  const branches: [Expression, Expression][] = [];
  while (tokens.accept('when')) {
    const test = subject ? parseValue(tokens) : parseCondition(tokens);
    tokens.expect('then');
    branches.push([
      subject ? (scope) => comparison('=', subject(scope), test(scope)) : test,
      parseValue(tokens),
    ]);
  }
  if (tokens.accept('else')) branches.push([() => constant(BIT, 1n), parseValue(tokens)]);
  tokens.expect('end');
  return (scope) => {
    const bound = branches.map(([test, result]) => ({ test: test(scope), result: result(scope) }));
    const type = bound.map(({ result }) => result.type).reduce<SqlType>(commonType, NULL);
    return {
      type,
      get: (row) =>
        cast(bound.find(({ test }) => test.get(row))?.result ?? constant(type, null), type).get(row),
    };
  };
}

function parseCall(tokens: Tokens, name: string): Expression {
  if (name === 'cast' || name === 'convert') {
    const leadingType = name === 'convert' ? tokens.type(30) : undefined;
    if (leadingType) tokens.expect(',');
    const operand = parseValue(tokens);
    if (!leadingType) tokens.expect('as');
    const type = leadingType ?? tokens.type(30);
    return (scope) => cast(operand(scope), type);
  }
  if (['count', 'sum', 'min', 'max'].includes(name)) {
    const distinct = tokens.accept('distinct') !== undefined;
    const operand = name === 'count' && tokens.accept('*') ? () => constant(INT, 1n) : parseValue(tokens);
    return (scope) =>
      aggregate(name, operand({ ...scope, used: new Set() }), distinct, (scope.group ??= { rows: [] }));
  }
  const args = tokens.sees(')') ? [] : tokens.list(() => parseValue(tokens));
  return (scope) =>
    callFunction(
      scope.frame.session,
      name,
      args.map((argument) => argument(scope)),
    );
}

function parseSubquery(tokens: Tokens, onlyExistence: boolean): Expression {
  tokens.expect('select');
  const query = grammar.query(tokens);
  return ({ frame }) => {
    const { columns, rows } = query(frame);
    if (onlyExistence) return { ...constant(BIT, BigInt(rows.length > 0)), isCondition: true };
    if (rows.length > 1) throw new SqlError(512, 'Subquery returned more than 1 value.');
    return constant(columns[0]?.type ?? NULL, rows[0]?.[0] ?? null);
  };
}

function parseOperand(tokens: Tokens): Expression {
  const value = literal(tokens);
  if (value) return () => value;
  if (tokens.accept('-')) {
    const operand = parseOperand(tokens);
    return (scope) => arithmetic('-', constant(INT, 0n), operand(scope));
  }
  if (tokens.accept('case')) return parseCase(tokens);
  if (tokens.accept('exists')) return tokens.parenthesized(() => parseSubquery(tokens, true));
  if (tokens.sees('('))
    return tokens.parenthesized(() =>
      tokens.sees('select') ? parseSubquery(tokens, false) : parseOr(tokens),
    );
  const name = tokens.take('variable');
  if (name?.startsWith('@@')) return ({ frame }) => callFunction(frame.session, name.toLowerCase(), []);
  if (name)
    return ({ frame }) => ({ type: variable(frame, name).type, get: () => variable(frame, name).value });
  const path = tokens.path();
  return tokens.sees('(')
    ? tokens.parenthesized(() => parseCall(tokens, path[0].toLowerCase()))
    : column(path);
}

type Parse = (tokens: Tokens) => Expression;

function chain(operators: string[], parseSide: Parse, combine: typeof arithmetic): Parse {
  return (tokens) => {
    let result = parseSide(tokens);
    for (let found = tokens.accept(...operators); found; found = tokens.accept(...operators)) {
      const [operator, left, right] = [found, result, parseSide(tokens)];
      result = (scope) => combine(operator, left(scope), right(scope));
    }
    return result;
  };
}

export function parseValue(tokens: Tokens): Expression {
  return chain(['+', '-'], chain(['*', '/', '%', '&'], parseOperand, arithmetic), arithmetic)(tokens);
}

function parsePredicate(tokens: Tokens): Expression {
  const negated = (test: Bound): Bound => comparison('=', test, constant(BIT, 0n));
  if (tokens.accept('not')) {
    const operand = parsePredicate(tokens);
    return (scope) => negated(operand(scope));
  }
  const left = parseValue(tokens);
  const operator = tokens.accept(
    '=',
    '<>',
    '!=',
    '<',
    '<=',
    '>',
    '>=',
    'is null',
    'is not null',
    'in',
    'not in',
  );
  if (!operator) return left;
  if (operator.startsWith('is')) {
    return (scope) => {
      const { get } = left(scope);
      return {
        type: BIT,
        isCondition: true,
        get: (row) => BigInt((get(row) === null) === (operator === 'is null')),
      };
    };
  }
  if (operator.endsWith('in')) {
    const items = tokens.parenthesized(() => tokens.list(() => parseValue(tokens)));
    return (scope) => {
      const found = items
        .map((item) => comparison('=', left(scope), item(scope)))
        .reduce((a, b) => connective('or', a, b));
      return operator === 'in' ? found : negated(found);
    };
  }
  const right = parseValue(tokens);
  return (scope) => comparison(operator, left(scope), right(scope));
}

function parseOr(tokens: Tokens): Expression {
  return chain(['or'], chain(['and'], parsePredicate, connective), connective)(tokens);
}

export function parseCondition(tokens: Tokens): Expression {
  const condition = parseOr(tokens);
  return (scope) => {
    const bound = condition(scope);
    if (bound.isCondition) return bound;
    throw new SqlError(
      4145,
      'An expression of non-boolean type specified in a context where a condition is expected.',
      'scope',
      15,
    );
  };
}
