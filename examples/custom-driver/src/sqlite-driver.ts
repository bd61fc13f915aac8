import { setTimeout as pause } from 'node:timers/promises';
import { PoolError, type Dialect, type Driver, type QueryResult } from '@pool/core';
import { standardDialect } from '@pool/core/adapter';
import sqlite, { type Database, type JSValue } from 'node-sqlite3-wasm';

const LOCK_RETRY_MS = 5;

export interface SqliteConnection {
  readonly file: string;
  database: Database;
  /** Set by `cancel`, for a statement that waits for another connection's lock. */
  cancelled: boolean;
}

/** What a borrower gets as `lease.connection`. */
export type SqliteHandle = Pick<Database, 'all' | 'exec'>;

const dialect: Dialect = {
  ...standardDialect,
  syntax: {
    backtickIdentifiers: true,
    bracketIdentifiers: true,
    doubleQuotedStrings: true,
    sessionWords: { temp: 'temporary', temporary: 'temporary', last_insert_rowid: 'last-id' },
  },
  maxValues: 32_766,
  begin({ isolation = 'serializable', readOnly }) {
    if (isolation !== 'serializable' || readOnly)
      throw new PoolError('POOL_UNSUPPORTED', 'SQLite transactions are always serializable and writable.');
    // Takes the write lock at once, so that two transactions cannot deadlock.
    return ['begin immediate'];
  },
};

export function sqliteDriver(file: string): Driver<SqliteConnection, SqliteHandle> {
  const close = ({ database }: SqliteConnection) => {
    if (database.isOpen) database.close();
  };
  return {
    name: 'sqlite',
    connect: () => attempt(() => ({ file, database: new sqlite.Database(file), cancelled: false })),
    // An empty statement needs no lock.
    validate: ({ database }) => attempt(() => database.exec('')),
    close: (connection) => attempt(() => close(connection)),

    errors: {
      classify(error) {
        if (says(error, 'Database already closed')) return 'lost';
        return says(error, 'Could not open the database') ? 'misconfigured' : undefined;
      },
    },
    expose({ database }, borrow) {
      const reported = <T>(text: string, work: (text: string) => T): T => {
        if (borrow.ended) throw borrow.refusal();
        const request = borrow.announce(text);
        let result: T;
        try {
          result = work(request.statement.text);
        } catch (error) {
          throw borrow.finished(request, error);
        }
        borrow.finished(request, undefined, Array.isArray(result) ? result.length : undefined);
        return result;
      };
      return {
        all: (text, ...rest) => reported(text, (sent) => database.all(sent, ...rest)),
        exec: (text) => reported(text, (sent) => database.exec(sent)),
      };
    },
    queries: {
      dialect,
      async run(connection, { statement, values = [] }) {
        connection.cancelled = false;
        return runWhenUnlocked(connection, statement.text, values as JSValue[]);
      },
      cancel: (connection) => attempt(() => void (connection.cancelled = true)),
    },
    status: {
      read({ database }) {
        if (!database.isOpen) return 'dead';
        return database.inTransaction ? 'transaction' : 'idle';
      },
      // The library is synchronous, so a borrower's statement is never left running.
      settle: () => Promise.resolve(),
    },
    session: {
      // SQLite has no command for this, and opening a file is cheap.
      reset: (connection) =>
        attempt(() => {
          connection.database.close();
          connection.database = new sqlite.Database(connection.file);
          return undefined;
        }),
    },
  };
}

/** SQLite's own wait for a lock would block the event loop, and with it the lock's holder. */
async function runWhenUnlocked(
  connection: SqliteConnection,
  text: string,
  values: JSValue[],
): Promise<QueryResult> {
  for (;;) {
    try {
      return run(connection.database, text, values);
    } catch (error) {
      // A statement that could not get the lock has had no effect, so it is safe to repeat.
      if (!says(error, 'database is locked')) throw error;
    }
    await pause(LOCK_RETRY_MS);
    if (connection.cancelled) throw new Error('The statement was cancelled.');
  }
}

function run(database: Database, text: string, values: JSValue[]): QueryResult {
  const changes = () => database.get('select total_changes() as total, changes() as last');
  // The library takes column names from its cached schema, which this brings up to date.
  database.exec('select 1 from sqlite_schema limit 1');
  const before = changes();
  const { rows, columns } = select(database, text, values);
  const after = changes();
  // changes() keeps its value through statements that write nothing.
  const rowCount = after?.total === before?.total ? rows.length : Number(after?.last);
  return { rows, rowCount, columns };
}

function select(database: Database, text: string, values: JSValue[]): Pick<QueryResult, 'rows' | 'columns'> {
  const statement = database.prepare(text);
  try {
    const rows = statement.all(values);
    // The library has no public way to name the columns of a result without rows.
    return { rows, columns: (statement as unknown as { _getColumnNames(): string[] })._getColumnNames() };
  } finally {
    try {
      statement.finalize();
    } catch {
      // It only repeats the statement's own error.
    }
  }
}

function says(error: unknown, message: string): boolean {
  return error instanceof Error && error.message.startsWith(message);
}

/** The library is synchronous, and the pool expects failures as rejections. */
function attempt<T>(work: () => T): Promise<T> {
  return new Promise((resolve) => resolve(work()));
}
