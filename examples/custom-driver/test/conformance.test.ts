import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { runConformance } from '@pool/conformance';
import { createPool } from '@pool/core';
import { sqliteDriver, type SqliteConnection } from '../src/sqlite-driver.js';

const directory = mkdtempSync(join(tmpdir(), 'pool-sqlite-'));
afterAll(() => rmSync(directory, { recursive: true }));

// SQLite has no session ids, so the harness numbers the connections itself.
const sessions: SqliteConnection[] = [];

function numberedDriver() {
  const driver = sqliteDriver(join(directory, 'test.db'));
  return {
    ...driver,
    async connect(signal, context) {
      const session = await driver.connect(signal, context);
      sessions.push(session);
      return session;
    },
    expose: (session, borrow) => ({ ...driver.expose(session, borrow), id: sessions.indexOf(session) }),
  };
}

runConformance(test, {
  driver: numberedDriver,
  async sessionId({ connection }) {
    // It fails on a closed database, and needs no lock.
    connection.exec('');
    return connection.id;
  },
  kill: async (id) => sessions[id].database.close(),
  isOpen: async (id) => sessions[id].database.isOpen,
  hiddenBegin: 'begin transaction named',
  sessionIdioms: [['create temp table scratch as select 1 as n', 'select n from scratch']],
  sessionStates: [
    { name: 'setting', set: 'pragma recursive_triggers = on', observe: 'pragma recursive_triggers' },
    { name: 'temporary table', set: 'create temp table scratch (n int)', observe: 'select * from scratch' },
    {
      name: 'attached database',
      set: "attach ':memory:' as extra",
      observe: 'select * from extra.sqlite_schema',
    },
  ],
});

test('a file that cannot be opened fails at once', async () => {
  await using pool = createPool(sqliteDriver(join(directory, 'missing', 'test.db')));
  await expect(pool.query('select 1')).rejects.toMatchObject({ code: 'POOL_CONNECT_FAILED' });
});

test('lease.connection runs statements until the release', async () => {
  await using pool = createPool(sqliteDriver(join(directory, 'test.db')));
  const lease = await pool.acquire();
  const { connection } = lease;
  expect(connection.all('select 1 as n')).toEqual([{ n: 1 }]);
  lease.release();
  expect(() => connection.all('select 1')).toThrow('this lease was released');
});
