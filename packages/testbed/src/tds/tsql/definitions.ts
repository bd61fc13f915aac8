import { SqlError, unsupported } from '../errors.js';
import type { Database, Session } from '../session.js';
import { Table, type TableColumn } from '../storage.js';
import { COLLATIONS } from '../wire-types.js';
import { beginWrite } from './catalog.js';
import type { Action } from './execution.js';
import { columnIndex } from './expressions.js';
import type { Tokens } from './tokens.js';

/** Adds a table or procedure, until a rollback takes it away. */
export function define<T>(session: Session, objects: Map<string, T>, key: string, object: T): void {
  if (key.includes('.')) throw unsupported('schemas other than dbo');
  if (objects.has(key))
    throw new SqlError(2714, `There is already an object named '${key}' in the database.`, 'scope');
  objects.set(key, object);
  session.log.push({ undo: () => objects.delete(key) });
}

export function parseCreateTable(tokens: Tokens): Action {
  const path = tokens.path();
  const columns: TableColumn[] = [];
  let keyNames: string[] = [];
  const parseElement = (): void => {
    if (tokens.accept('constraint')) tokens.name();
    if (tokens.accept('primary key clustered', 'primary key')) {
      keyNames = tokens.parenthesized(() => tokens.list(() => tokens.name()));
      return;
    }
    const column: TableColumn = { name: tokens.name(), type: tokens.type(), nullable: true };
    columns.push(column);
    for (let rule; (rule = tokens.accept('null', 'not null', 'primary key', 'identity'));) {
      if (rule === 'identity') {
        column.identity = true;
        const steps = tokens.sees('(') ? tokens.parenthesized(() => tokens.list(() => tokens.integer())) : [];
        if (steps.some((step) => step !== 1)) throw unsupported('an IDENTITY other than (1, 1)');
      } else if (rule === 'primary key') keyNames = [column.name];
      else column.nullable = rule === 'null';
    }
  };
  tokens.parenthesized(() => tokens.list(parseElement));
  const primaryKey = keyNames.map((name) => columnIndex(columns, name));
  for (const [at, column] of columns.entries()) column.nullable &&= !primaryKey.includes(at);
  return ({ session }) => {
    const { tables, key } = beginWrite(session, path);
    // A temporary table may hide one that a caller made.
    const level = session.temporaryTables.includes(tables) ? session.temporaryTables.at(-1) : undefined;
    define(
      session,
      level ?? tables,
      key,
      new Table(session.instance.nextObjectId++, path[0], columns, primaryKey),
    );
  };
}

export function parseDrop(tokens: Tokens, kind: 'table' | 'procedure'): Action {
  const ifExists = tokens.accept('if exists');
  const paths = tokens.list(() => tokens.path());
  return ({ session }) => {
    for (const path of paths) {
      const { database, tables, key } = beginWrite(session, path);
      const objects: Map<string, unknown> = kind === 'table' ? tables : database.procedures;
      const object = objects.get(key);
      if (objects.delete(key)) session.log.push({ undo: () => objects.set(key, object) });
      else if (!ifExists)
        throw new SqlError(
          3701,
          `Cannot drop the ${kind} '${path[0]}', because it does not exist.`,
          'statement',
          11,
        );
    }
  };
}

function refuseTransaction(session: Session, statement: string): void {
  if (session.transactionCount > 0)
    throw new SqlError(226, `${statement} statement not allowed within multi-statement transaction.`);
}

const usersOf = ({ instance }: Session, database: Database): Session[] =>
  [...instance.sessions.values()].filter((session) => session.database === database);

export function parseCreateDatabase(tokens: Tokens): Action {
  const name = tokens.name();
  const collation = tokens.accept('collate')
    ? COLLATIONS[tokens.expect(...Object.keys(COLLATIONS))]
    : undefined;
  return ({ session }) => {
    refuseTransaction(session, 'CREATE DATABASE');
    if (session.instance.databases.has(name.toLowerCase()))
      throw new SqlError(1801, `Database '${name}' already exists.`);
    session.instance.addDatabase(name, collation);
  };
}

export function parseDropDatabase(tokens: Tokens): Action {
  const [ifExists, name] = [tokens.accept('if exists'), tokens.name()];
  return ({ session }) => {
    refuseTransaction(session, 'DROP DATABASE');
    if (ifExists && !session.instance.databases.has(name.toLowerCase())) return;
    if (usersOf(session, session.instance.database(name)).length > 0) {
      throw new SqlError(3702, `Cannot drop database "${name}" because it is currently in use.`);
    }
    session.instance.databases.delete(name.toLowerCase());
  };
}

/** The change needs the database to itself. Where SQL Server would wait for others to leave, this fails at once. */
export function parseAlterDatabase(tokens: Tokens): Action {
  const name = tokens.accept('current') ? undefined : tokens.name();
  const readOnly = tokens.expect('set read_only', 'set read_write') === 'set read_only';
  const evicts = tokens.accept('with rollback immediate', 'with no_wait') === 'with rollback immediate';
  return ({ session }) => {
    refuseTransaction(session, 'ALTER DATABASE');
    const database = name ? session.instance.database(name) : session.database;
    const others = usersOf(session, database).filter((user) => user !== session);
    if (others.length > 0 && !evicts) {
      throw new SqlError(
        5070,
        `Database state cannot be changed while other users are using the database '${database.name}'. Use WITH ROLLBACK IMMEDIATE.`,
      );
    }
    for (const other of others) other.kill();
    database.readOnly = readOnly;
  };
}
