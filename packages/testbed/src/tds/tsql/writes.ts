import { SqlError } from '../errors.js';
import type { Procedure, Session } from '../session.js';
import type { Table } from '../storage.js';
import { NULL, type Column, type Typed, type Value } from '../values.js';
import { openTable } from './catalog.js';
import type { Action, Frame } from './execution.js';
import { columnIndex, evaluate, parseValue, scopeOf } from './expressions.js';
import { constant } from './operators.js';
import { matchingRows, parseQuery, parseWhere } from './queries.js';
import type { Tokens } from './tokens.js';

const typed = (columns: Column[], row: Value[]): Typed[] =>
  columns.map(({ type }, at) => ({ type, value: row[at] ?? null }));

export function insertRow(session: Session, table: Table, names: string[], values: Typed[]): void {
  if (names.length !== values.length) {
    throw new SqlError(
      213,
      'Column name or number of supplied values does not match table definition.',
      'scope',
    );
  }
  const cells: (Typed | undefined)[] = [];
  for (const [at, name] of names.entries()) cells[columnIndex(table.columns, name)] = values[at];
  table.insert(session, cells);
}

interface Trigger {
  events: string[];
  run: Procedure;
}
const triggers = new WeakMap<Table, Trigger[]>();

export function addTrigger(table: Table, trigger: Trigger): void {
  triggers.set(table, [...(triggers.get(table) ?? []), trigger]);
}

/** Unlike on SQL Server, a write outside a transaction has committed by the time that its triggers run. */
async function fire({ session }: Frame, table: Table, event: string, count: number): Promise<number> {
  for (const { events, run } of triggers.get(table) ?? []) if (events.includes(event)) await run(session, []);
  return count;
}

function parseRows(tokens: Tokens): (frame: Frame) => Typed[][] {
  if (tokens.expect('values', 'select') === 'select') {
    const query = parseQuery(tokens);
    return (frame) => {
      const { columns, rows } = query(frame);
      return rows.map((row) => typed(columns, row));
    };
  }
  // Columns cannot declare a default, so DEFAULT is always NULL.
  const parseCell = () => (tokens.accept('default') ? () => constant(NULL, null) : parseValue(tokens));
  const rows = tokens.list(() => tokens.parenthesized(() => tokens.list(parseCell)));
  if (rows.length > 1000)
    throw new SqlError(10738, 'The INSERT statement exceeds the maximum of 1000 row values.', 'scope', 15);
  return (frame) => rows.map((row) => row.map((cell) => evaluate(frame, cell)));
}

export function parseInsert(tokens: Tokens): Action {
  tokens.accept('into');
  const path = tokens.path();
  const names = tokens.sees('(') ? tokens.parenthesized(() => tokens.list(() => tokens.name())) : undefined;
  const produceRows = parseRows(tokens);
  return (frame) => {
    const table = openTable(frame.session, path, 'write');
    const rows = produceRows(frame);
    const targets = names ?? table.columns.filter(({ identity }) => !identity).map(({ name }) => name);
    for (const row of rows) insertRow(frame.session, table, targets, row);
    return fire(frame, table, 'insert', rows.length);
  };
}

export function parseInsertBulk(tokens: Tokens): Action {
  const path = tokens.path();
  const columns = tokens.parenthesized(() =>
    tokens.list(() => ({ name: tokens.name(), type: tokens.type() })),
  );
  if (tokens.accept('with'))
    tokens.parenthesized(() =>
      tokens.list(() => tokens.expect('keep_nulls', 'check_constraints', 'fire_triggers', 'tablock')),
    );
  return ({ session }) => {
    session.bulkTarget = {
      table: openTable(session, path, 'write'),
      columns: columns.map(({ name }) => name),
    };
  };
}

export function parseUpdate(tokens: Tokens): Action {
  const path = tokens.path();
  tokens.expect('set');
  const changes = tokens.list(() => [tokens.path()[0], tokens.expect('='), parseValue(tokens)] as const);
  const where = parseWhere(tokens);
  return (frame) => {
    const table = openTable(frame.session, path, 'write');
    const scope = scopeOf(frame, table.columns, path[0]);
    const bound = changes.map(([name, , value]) => ({
      at: columnIndex(table.columns, name),
      ...value(scope),
    }));
    const rows = matchingRows(scope, table, where, 'wait');
    // All go before any comes back, so that rows can trade keys.
    for (const row of rows) table.delete(frame.session, row);
    for (const row of rows) {
      const cells = typed(table.columns, row);
      for (const { at, type, get } of bound) cells[at] = { type, value: get(row) };
      table.insert(frame.session, cells);
    }
    return fire(frame, table, 'update', rows.length);
  };
}

export function parseDelete(tokens: Tokens): Action {
  tokens.accept('from');
  const [path, where] = [tokens.path(), parseWhere(tokens)];
  return (frame) => {
    const table = openTable(frame.session, path, 'write');
    const rows = matchingRows(scopeOf(frame, table.columns, path[0]), table, where, 'wait');
    for (const row of rows) table.delete(frame.session, row);
    return fire(frame, table, 'delete', rows.length);
  };
}
