import { SqlError } from '../errors.js';
import { Table, type LockedRows } from '../storage.js';
import { INT, compare, type Value } from '../values.js';
import { openTable, systemView, type Result } from './catalog.js';
import { assign, variable, type Action, type Frame } from './execution.js';
import { evaluate, parseCondition, parseValue, scopeOf, type Expression, type Scope } from './expressions.js';
import type { Bound } from './operators.js';
import type { Tokens } from './tokens.js';

/** Rows that are made as they are read, so that there can be millions. */
interface Series {
  columns: Result['columns'];
  series: Iterable<Value[]>;
}

interface Source {
  alias: string;
  locked: LockedRows;
  open: (frame: Frame) => Table | Result | Series;
}

const NO_SOURCE: Source = { alias: '', locked: 'wait', open: () => ({ columns: [], rows: [[]] }) };

const numberOf = (frame: Frame, expression: Expression): number => Number(evaluate(frame, expression).value);

function* count(start: number, stop: number): Generator<Value[]> {
  for (let step = 0; step <= Math.abs(stop - start); step++)
    yield [BigInt(start + step * Math.sign(stop - start))];
}

function* project(rows: Iterable<Value[]>, outputs: Bound[]): Generator<Value[]> {
  for (const row of rows) yield outputs.map(({ get }) => get(row));
}

function parseAlias(tokens: Tokens): string | undefined {
  return tokens.accept('as') ? (tokens.take('string') ?? tokens.name()) : tokens.optionalName();
}

function parseSource(tokens: Tokens): Source {
  if (tokens.accept('generate_series (')) {
    const [first, , last] = [parseValue(tokens), tokens.expect(','), parseValue(tokens), tokens.expect(')')];
    const open = (frame: Frame): Series => ({
      columns: [{ name: 'value', type: INT }],
      series: count(numberOf(frame, first), numberOf(frame, last)),
    });
    return { alias: parseAlias(tokens) ?? '', locked: 'wait', open };
  }
  const path = tokens.path();
  const alias = parseAlias(tokens) ?? path[0];
  const hint = tokens.accept('with') && tokens.parenthesized(() => tokens.expect('readpast', 'nolock'));
  return {
    alias,
    locked: hint === 'readpast' ? 'skip' : hint ? 'read' : 'wait',
    open: ({ session }) => systemView(session, path) ?? openTable(session, path, 'read'),
  };
}

export function parseWhere(tokens: Tokens): Expression | undefined {
  return tokens.accept('where') ? parseCondition(tokens) : undefined;
}

export function matchingRows(
  scope: Scope,
  from: Table | Result,
  where: Expression | undefined,
  locked: LockedRows,
): Value[][] {
  const used = new Set<number>();
  const condition = where?.({ ...scope, used });
  const matches = (row: Value[]): boolean => !condition || condition.get(row) === 1n;
  if (!(from instanceof Table)) return from.rows.filter(matches);
  return from.read(scope.frame.session, matches, used.has(from.primaryKey[0] ?? -1), locked);
}

function parseItem(tokens: Tokens): (scope: Scope) => Bound[] {
  if (tokens.accept('*')) {
    return ({ columns }) =>
      columns.map(({ name, type }, at) => ({ name, type, get: (row) => row[at] ?? null }));
  }
  const [expression, alias] = [parseValue(tokens), parseAlias(tokens)];
  return (scope) => {
    const bound = expression(scope);
    return [{ ...bound, name: alias ?? bound.name }];
  };
}

/** A sort key is a position or a name in the select list, or else an expression over the source. */
function parseSortKey(
  tokens: Tokens,
): (scope: Scope, outputs: Bound[]) => (a: Value[], b: Value[]) => number {
  const start = tokens.position;
  const word = (tokens.take('number') ?? tokens.optionalName())?.toLowerCase();
  tokens.position = start;
  const expression = parseValue(tokens);
  const label = tokens.position === start + 1 ? word : undefined;
  const direction = tokens.accept('asc', 'desc') === 'desc' ? -1 : 1;
  return (scope, outputs) => {
    const { get } =
      outputs.find(({ name = '' }, at) => label === name.toLowerCase() || label === String(at + 1)) ??
      expression(scope);
    return (a, b) => direction * compare(get(a), get(b));
  };
}

const whole = (result: Result | Series): Result =>
  'series' in result ? { columns: result.columns, rows: [...result.series] } : result;

/** Parses what follows SELECT. */
export function parseQuery(tokens: Tokens): (frame: Frame) => Result {
  const query = parseLazyQuery(tokens, parseItem);
  return (frame) => whole(query(frame));
}

/** `parseOutput` reads one entry of the select list. */
function parseLazyQuery(tokens: Tokens, parseOutput: typeof parseItem): (frame: Frame) => Result | Series {
  let limit: Expression | undefined;
  if (tokens.accept('top')) {
    const count = tokens.sees('(')
      ? tokens.parenthesized(() => parseValue(tokens))
      : BigInt(tokens.integer());
    limit = typeof count === 'bigint' ? () => ({ type: INT, get: () => count }) : count;
  }
  const items = tokens.list(() => parseOutput(tokens));
  const source = tokens.accept('from') ? parseSource(tokens) : NO_SOURCE;
  const where = parseWhere(tokens);
  const sortKeys = tokens.accept('order by') ? tokens.list(() => parseSortKey(tokens)) : [];
  const offset = sortKeys.length > 0 && tokens.accept('offset') ? parseValue(tokens) : undefined;
  if (offset && tokens.expect('rows fetch next', 'rows') !== 'rows')
    [limit] = [parseValue(tokens), tokens.expect('rows only')];

  return (frame) => {
    const from = source.open(frame);
    const scope = scopeOf(frame, from.columns, source.alias);
    const outputs = items.flatMap((item) => item(scope));
    const orders = sortKeys.map((key) => key(scope, outputs));
    const columns = outputs.map(({ name = '', type }) => ({ name, type }));
    if ('series' in from && !where && !limit && !scope.group && orders.length === 0)
      return { columns, series: project(from.series, outputs) };
    const isDirty = frame.session.options.isolation === 1;
    let rows = matchingRows(
      scope,
      from instanceof Table ? from : whole(from),
      where,
      isDirty ? 'read' : source.locked,
    );
    if (scope.group) {
      if (scope.used.size > 0)
        throw new SqlError(
          8120,
          'A column in the select list is not contained in an aggregate function.',
          'scope',
        );
      [scope.group.rows, rows] = [rows, [[]]];
    }
    rows.sort((a, b) => orders.reduce((order, next) => order || next(a, b), 0));
    const start = offset ? numberOf(frame, offset) : 0;
    return {
      columns,
      rows: [...project(rows.slice(start, limit && start + numberOf(frame, limit)), outputs)],
    };
  };
}

export function parseSelect(tokens: Tokens): Action {
  const targets: string[] = [];
  const isAssignment = tokens.sees('=', 1);
  const query = parseLazyQuery(tokens, () => {
    if (isAssignment) targets.push(tokens.take('variable') ?? tokens.fail());
    if (isAssignment) tokens.expect('=');
    return parseItem(tokens);
  });
  return async (frame) => {
    const result = query(frame);
    const { reply, signal } = frame.session;
    if (!isAssignment)
      return await reply.rows(result.columns, 'series' in result ? result.series : result.rows, signal);
    const { columns, rows } = whole(result);
    const last = rows.at(-1);
    if (last)
      columns.forEach(({ type }, at) =>
        assign(variable(frame, targets[at] ?? ''), { type, value: last[at] ?? null }),
      );
    return rows.length;
  };
}
