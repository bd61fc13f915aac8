import { SqlError, unsupported } from '../errors.js';
import type { Session } from '../session.js';
import {
  DATETIME,
  INT,
  NULL,
  SMALLINT,
  TEXT,
  commonType,
  compare,
  sortKey,
  sqlType,
  type SqlType,
  type Value,
} from '../values.js';
import { lockHolder, lockResource } from './app-locks.js';
import { findTable, locate } from './catalog.js';
import { arithmetic, cast, constant, type Bound } from './operators.js';
import { Tokens } from './tokens.js';

const NAME = sqlType('nvarchar', 128);

function objectId(session: Session, name: string, kind = ''): number | undefined {
  const path = new Tokens(name).path();
  // A temporary table is found only by way of tempdb.
  if (path[0].startsWith('#') && (path[2] ?? session.database.name).toLowerCase() !== 'tempdb')
    return undefined;
  const { database, key } = locate(session, path);
  const procedureNumber = [...database.procedures.keys()].indexOf(key);
  const ids: Partial<Record<string, number>> = {
    U: findTable(session, path)?.id,
    P: procedureNumber < 0 ? undefined : 1_000_000 + procedureNumber,
  };
  return kind ? ids[kind.toUpperCase()] : (ids.U ?? ids.P);
}

function databaseProperty({ instance }: Session, name: string, property: string): string | undefined {
  if (property.toLowerCase() !== 'updateability') throw unsupported(`the database property ${property}`);
  const database = instance.databases.get(name.toLowerCase());
  return database && (database.readOnly ? 'READ_ONLY' : 'READ_WRITE');
}

type Scalar = (session: Session, ...args: string[]) => Value | boolean | undefined;

/** Keyed by name and number of arguments. Arguments arrive as text, and a null one makes the result null. */
const FUNCTIONS: Partial<Record<string, [SqlType, Scalar]>> = {
  '@@spid/0': [SMALLINT, ({ id }) => id],
  '@@trancount/0': [INT, ({ transactionCount }) => transactionCount],
  '@@rowcount/0': [INT, ({ rowCount }) => rowCount],
  '@@identity/0': [sqlType('decimal', 38), ({ identity }) => identity],
  'scope_identity/0': [sqlType('decimal', 38), ({ scopeIdentity }) => scopeIdentity],
  '@@servername/0': [NAME, ({ instance }) => instance.name],
  'user_name/0': [NAME, ({ impersonates }) => impersonates ?? 'dbo'],
  '@@lock_timeout/0': [INT, ({ options }) => options.lock_timeout],
  '@@datefirst/0': [INT, ({ options }) => options.datefirst],
  '@@textsize/0': [INT, ({ options }) => options.textsize],
  '@@options/0': [
    INT,
    ({ options }) =>
      5496 + options.implicit_transactions * 2 + options.nocount * 512 + options.xact_abort * 16384,
  ],
  '@@version/0': [NAME, () => 'TDS test server (not Microsoft SQL Server)'],
  'xact_state/0': [SMALLINT, ({ transactionCount }) => transactionCount > 0],
  'db_name/0': [NAME, ({ database }) => database.name],
  'db_id/0': [SMALLINT, ({ database }) => database.id],
  'db_id/1': [SMALLINT, ({ instance }, name) => instance.databases.get(name.toLowerCase())?.id],
  'schema_name/0': [NAME, () => 'dbo'],
  'app_name/0': [NAME, ({ programName }) => programName],
  'object_id/1': [INT, objectId],
  'object_id/2': [INT, objectId],
  'databasepropertyex/2': [NAME, databaseProperty],
  'applock_test/4': [
    SMALLINT,
    (session, _principal, name, mode) =>
      !lockHolder(session, lockResource(session, name), mode.toLowerCase()),
  ],
  'getutcdate/0': [DATETIME, () => new Date()],
  'len/1': [INT, (_, text) => text.trimEnd().length],
  'replicate/2': [TEXT, (_, text, times) => text.repeat(Number(times))],
};

export function callFunction(session: Session, name: string, args: Bound[]): Bound {
  const texts = args.map((argument) => cast(argument, TEXT));
  if (name === 'session_context') {
    // The result is a sql_variant, which clients read as its base type.
    const stored = session.context.get(texts[0]?.get([]) as string);
    return constant(stored?.type ?? NAME, stored?.value ?? null);
  }
  if (name === 'coalesce' || name === 'isnull') {
    const types = args.map((argument) => argument.type).filter((type) => type !== NULL);
    // ISNULL takes the type of its first argument, and cuts the second to fit.
    const type = (name === 'isnull' ? types.slice(0, 1) : types).reduce(commonType, NULL);
    return {
      type,
      get: (row) => args.reduce<Value>((found, next) => found ?? cast(next, type).get(row), null),
    };
  }
  const definition = FUNCTIONS[`${name}/${args.length}`];
  if (!definition) throw unsupported(`the function ${name} with ${args.length} arguments`);
  const [type, compute] = definition;
  return {
    type,
    get(row) {
      const values = texts.map(({ get }) => get(row));
      const result = values.includes(null) ? null : compute(session, ...(values as string[]));
      return typeof result === 'number' || typeof result === 'boolean' ? BigInt(result) : (result ?? null);
    },
  };
}

export function aggregate(
  name: string,
  operand: Bound,
  distinct: boolean,
  group: { rows: Value[][] },
): Bound {
  if (name === 'sum' && /^(nvarchar|bit)/.test(operand.type.name)) {
    throw new SqlError(8117, `Operand data type ${operand.type.name} is invalid for sum operator.`, 'scope');
  }
  const type = { count: INT, sum: commonType(operand.type, INT) }[name] ?? operand.type;
  const add = (a: Value, b: Value): Value => arithmetic('+', constant(type, a), constant(type, b)).get([]);
  return {
    type,
    get() {
      const all = group.rows.map(operand.get).filter((value) => value !== null);
      const values: Value[] = distinct
        ? [...new Map(all.map((value) => [sortKey(value), value])).values()]
        : all;
      if (name === 'count') return BigInt(values.length);
      if (values.length === 0) return null;
      return name === 'sum' ? values.reduce(add) : (values.sort(compare).at(name === 'min' ? 0 : -1) ?? null);
    },
  };
}
