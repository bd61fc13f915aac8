import { SqlError } from '../errors.js';
import type { Database, Session } from '../session.js';
import type { Table } from '../storage.js';
import { INT, SMALLINT, TEXT, type Column, type SqlType, type Value } from '../values.js';
import type { Path } from './tokens.js';

export interface Result {
  columns: Column[];
  rows: Value[][];
}

/** Where an object of this name is, or would be created. */
export function locate(
  session: Session,
  [name, schema, databaseName]: Path,
): { database: Database; tables: Map<string, Table>; key: string } {
  const key = (schema && schema.toLowerCase() !== 'dbo' ? `${schema}.${name}` : name).toLowerCase();
  const home = name.startsWith('#') ? 'tempdb' : databaseName;
  const database = home ? session.instance.database(home) : session.database;
  const levels = /^#(?!#)/.test(name) ? session.temporaryTables : [];
  return {
    database,
    key,
    tables: levels.findLast((level) => level.has(key)) ?? levels.at(-1) ?? database.tables,
  };
}

export function findTable(session: Session, path: Path): Table | undefined {
  const { tables, key } = locate(session, path);
  return tables.get(key);
}

export function beginWrite(session: Session, path: Path): ReturnType<typeof locate> {
  const place = locate(session, path);
  if (place.database.readOnly) {
    throw new SqlError(
      3906,
      `Failed to update database "${place.database.name}" because the database is read-only.`,
      'scope',
    );
  }
  session.beginImplicitly();
  return place;
}

export function openTable(session: Session, path: Path, access: 'read' | 'write'): Table {
  const table = findTable(session, path);
  if (!table) throw new SqlError(208, `Invalid object name '${path.toReversed().join('.')}'.`, 'scope');
  if (session.options.isolation === 5) {
    throw new SqlError(
      3952,
      'Snapshot isolation transaction failed because snapshot isolation is not allowed in this database.',
      'transaction',
    );
  }
  if (access === 'write') beginWrite(session, path);
  else session.beginImplicitly();
  return table;
}

const SESSION_COLUMNS: [string, SqlType, (session: Session) => Value][] = [
  ['session_id', SMALLINT, ({ id }) => BigInt(id)],
  ['database_id', SMALLINT, ({ database }) => BigInt(database.id)],
  ['transaction_isolation_level', SMALLINT, ({ options }) => BigInt(options.isolation)],
  ['open_transaction_count', INT, ({ transactionCount }) => BigInt(transactionCount)],
  ['lock_timeout', INT, ({ options }) => BigInt(options.lock_timeout)],
];
const VIEWS: Partial<Record<string, typeof SESSION_COLUMNS>> = {
  'sys.dm_exec_sessions': [...SESSION_COLUMNS, ['program_name', TEXT, ({ programName }) => programName]],
  'sys.dm_exec_requests': [...SESSION_COLUMNS, ['wait_type', TEXT, waitType]],
};

function waitType({ socket, blockedBy }: Session): string | null {
  if (socket.writableNeedDrain) return 'ASYNC_NETWORK_IO';
  return blockedBy ? 'LCK_M_X' : null;
}

export function systemView(asker: Session, [name, schema]: Path): Result | undefined {
  const view = `${schema ?? ''}.${name}`.toLowerCase();
  const fields = VIEWS[view];
  if (!fields) return undefined;
  const visible = asker.instance.faults.hidesOtherSessions ? [asker] : [...asker.instance.sessions.values()];
  const sessions = visible.filter(({ busy }) => busy || view === 'sys.dm_exec_sessions');
  return {
    columns: fields.map(([column, type]) => ({ name: column, type })),
    rows: sessions.map((session) => fields.map(([, , read]) => read(session))),
  };
}
