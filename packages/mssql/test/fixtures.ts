import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import { createPool, sql } from '@pool/core';
import { mssqlDriver } from '@pool/mssql';
import { sharedDatabase, startTdsServer } from '@pool/testbed';
import { onTestFinished } from 'vitest';

export const version = createRequire(import.meta.url)('mssql/package.json').version;
export const major = parseInt(version);

export const url = await sharedDatabase('mssql');

export const ISOLATION =
  'select transaction_isolation_level from sys.dm_exec_sessions where session_id = @@spid';

export const TENANT = "select cast(session_context(N'tenant') as nvarchar(20)) as n";

/** One connection, so that each borrower gets the session of the one before. */
export function open(options = {}, target = url) {
  const pool = createPool(mssqlDriver(target), { max: 1, ...options });
  onTestFinished(() => pool.close({ timeoutMs: 2000 }));
  return pool;
}

export async function ownServer(options = {}) {
  const server = await startTdsServer(options);
  onTestFinished(() => server.stop());
  return server;
}

/** A connected pool on a server of its own. `trips` counts the round trips that some work takes. */
export async function watched(options = {}) {
  const server = await ownServer();
  const pool = open({ aliveBypassWindowMs: Infinity, ...options }, server.url);
  await pool.ready();
  async function trips(work) {
    const before = server.requestCount();
    await work();
    return server.requestCount() - before;
  }
  return { server, pool, trips };
}

/** A connection with no pool around it. */
export async function connectTo(driver, context = {}) {
  const { signal } = new AbortController();
  const connection = await driver.connect(signal, {
    poolName: 'test',
    pooler: 'auto',
    sessionReset: 'auto',
    ...context,
  });
  onTestFinished(() => driver.close(connection));
  return connection;
}

/** A fragment of a test's own SQL. */
export const raw = (text) => sql(Object.assign([text], { raw: [text] }));

export async function scalar(queryable, text) {
  const result = await queryable.query(text);
  return Object.values((result.rows ?? result.recordset)[0])[0];
}

export function uniqueName() {
  return `t_${randomUUID().replaceAll('-', '')}`;
}

export async function table(queryable, rows = 0) {
  const name = uniqueName();
  await queryable.query(`create table ${name} (id int not null primary key, label nvarchar(400) null)`);
  onTestFinished(() => queryable.query(`drop table ${name}`).then(() => undefined));
  if (rows > 0) {
    const values = Array.from({ length: rows }, (_, id) => `(${id}, replicate(N'x', 400))`);
    await queryable.query(`insert into ${name} (id, label) values ${values.join(', ')}`);
  }
  return name;
}
