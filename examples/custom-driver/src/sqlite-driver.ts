import { setTimeout as pause } from 'node:timers/promises';
import { PoolError, type Dialect, type Driver, type QueryResult } from '@pool/core';
import { standardDialect } from '@pool/core/adapter';
import sqlite, { type Database, type JSValue } from 'node-sqlite3-wasm';

const LOCK_RETRY_MS = 5;

export interface SqliteSession {
  readonly file: string;
  database: Database;
  /** Set by `cancel`, for a statement that waits for another connection's lock. */
  cancelled: boolean;
}

/** What a borrower gets as `lease.connection`. */
export type SqliteConnection = Pick<Database, 'all' | 'exec'>;

const dialect: Dialect = {
  ...standardDialect,
  syntax: { backtickIdentifiers: true, bracketIdentifiers: true, doubleQuotedStrings: true },
  begin({ isolation = 'serializable', readOnly }) {
    if (isolation !== 'serializable' || readOnly)
      throw new PoolError('POOL_UNSUPPORTED', 'SQLite transactions are always serializable and writable.');
    // Takes the write lock at once, so that two transactions cannot deadlock.
    return ['begin immediate'];
  },
};

export function sqliteDriver(file: string): Driver<SqliteSession, SqliteConnection> {
  const close = ({ database }: SqliteSession) => {
    if (database.isOpen) database.close();
  };
  return {
    name: 'sqlite',
    connect: () => attempt(() => ({ file, database: new sqlite.Database(file), cancelled: false })),
    // An empty statement needs no lock.
    validate: ({ database }) => attempt(() => database.exec('')),
    close: (session) => attempt(() => close(session)),

    classify(error) {
      if (says(error, 'Database already closed')) return 'lost';
      return says(error, 'Could not open the database') ? 'misconfigured' : undefined;
    },
    expose({ database }, borrow) {
      const announced = (text: string) => {
        if (borrow.ended) throw borrow.refusal();
        return borrow.announce(text).statement.text;
      };
      return {
        all: (text, ...rest) => database.all(announced(text), ...rest),
        exec: (text) => database.exec(announced(text)),
      };
    },

    dialect,
    async query(session, { statement, values = [] }) {
      session.cancelled = false;
      return runWhenUnlocked(session, statement.text, values as JSValue[]);
    },
    cancel: (session) => attempt(() => void (session.cancelled = true)),
    state({ database }) {
      if (!database.isOpen) return 'dead';
      return database.inTransaction ? 'transaction' : 'idle';
    },
    // SQLite has no command for this, and opening a file is cheap.
    reset: (session) =>
      attempt(() => {
        close(session);
        session.database = new sqlite.Database(session.file);
      }),
  };
}

/** SQLite's own wait for a lock would block the event loop, and with it the lock's holder. */
async function runWhenUnlocked(
  session: SqliteSession,
  text: string,
  values: JSValue[],
): Promise<QueryResult> {
  for (;;) {
    try {
      return run(session.database, text, values);
    } catch (error) {
      // A statement that could not get the lock has had no effect, so it is safe to repeat.
      if (!says(error, 'database is locked')) throw error;
    }
    await pause(LOCK_RETRY_MS);
    if (session.cancelled) throw new Error('The statement was cancelled.');
  }
}

function run(database: Database, text: string, values: JSValue[]): QueryResult {
  const changes = () => database.get('select total_changes() as total, changes() as last');
  // The library takes column names from its cached schema, which this brings up to date.
  database.exec('select 1 from sqlite_schema limit 1');
  const before = changes();
  const rows = database.all(text, values);
  const after = changes();
  // changes() keeps its value through statements that write nothing.
  return { rows, rowCount: after?.total === before?.total ? rows.length : Number(after?.last) };
}

function says(error: unknown, message: string): boolean {
  return error instanceof Error && error.message.startsWith(message);
}

/** The library is synchronous, and the pool expects failures as rejections. */
function attempt<T>(work: () => T): Promise<T> {
  return new Promise((resolve) => resolve(work()));
}
