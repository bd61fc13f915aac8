import { once } from 'node:events';
import mssql from 'mssql';
import type { Harness } from '@pool/conformance';
import { adminQuery, sharedDatabase, type TdsServer } from '@pool/testbed';
import { mssqlDriver, type MssqlConnection } from '../src/index.js';

const ISOLATION_LEVELS = [
  'read uncommitted',
  'read committed',
  'repeatable read',
  'serializable',
  'snapshot',
];
const ISOLATION =
  'select transaction_isolation_level as n from sys.dm_exec_sessions where session_id = @@spid';
const TENANT = "select cast(session_context(N'tenant') as nvarchar(20)) as tenant";
const SET_TENANT = "exec sp_set_session_context N'tenant', N'a'";

const sessionStates = [
  { name: 'setting', set: 'set lock_timeout 77000', observe: 'select @@lock_timeout as n' },
  { name: 'SET option', set: 'set xact_abort on', observe: 'select @@options as n' },
  {
    name: 'implicit transaction mode',
    set: 'set implicit_transactions on',
    observe: 'select @@options as n',
  },
  { name: 'current database', set: 'use tempdb', observe: 'select db_name() as name' },
  { name: 'isolation level', set: 'set transaction isolation level serializable', observe: ISOLATION },
  { name: 'session context', set: SET_TENANT, observe: TENANT },
  { name: 'context set inside a procedure', set: 'exec conformance_enter_tenant', observe: TENANT },
  { name: 'temporary table', set: 'create table #scratch (n int)', observe: 'select n from #scratch' },
  {
    name: 'application lock',
    set: "exec sp_getapplock N'conformance', 'Exclusive', 'Session', 0",
    // A session never conflicts with its own lock, which shows only in that it can be released.
    observe: "declare @r int; exec @r = sp_releaseapplock N'conformance', 'Session'; select @r as n",
  },
];

/** All SQL here is real T-SQL, so that MSSQL_URL can name a real server. */
export async function mssqlHarness(spare?: TdsServer): Promise<Harness<object, MssqlConnection>> {
  const url = await sharedDatabase('mssql');
  await adminQuery(url, `create or alter procedure conformance_enter_tenant as ${SET_TENANT}`);
  const numberFrom = async (session, text) => (await session.query(text)).rows[0].n;

  return {
    url,
    driver: mssqlDriver,
    refreshingDriver: mssqlDriver,
    spare: spare && {
      ...spare,
      setReadOnly: (readOnly) =>
        adminQuery(
          spare.url,
          `alter database current set ${readOnly ? 'read_only' : 'read_write'} with rollback immediate`,
        ),
    },
    sessionId: (session) => numberFrom(session, 'select @@spid as n'),
    kill: (id) => adminQuery(url, `kill ${id}`),
    // SQL Server gives a free id to the next login, which may be the one that asks.
    async isOpen(id) {
      const text = `select 1 as n from sys.dm_exec_sessions where session_id = ${id} and session_id <> @@spid`;
      return (await adminQuery(url, text)).length > 0;
    },

    native: async (connection, text) => (await connection.request().batch(text)).recordset,
    async derive(connection) {
      const statement = new mssql.PreparedStatement(connection);
      await statement.prepare('select 1 as n');
      return () => statement.execute({});
    },
    async abandonStream(connection) {
      const request = connection.request();
      request.stream = true;
      request.on('error', () => {}).on('row', () => request.pause());
      request.query("select replicate('x', 2000) as filler from generate_series(1, 10000)");
      await once(request, 'row');
    },

    eventName: 'error',
    textType: 'nvarchar(200)',
    detectsDeadlocks: true,
    isolationOf: async (transaction) => ISOLATION_LEVELS[(await numberFrom(transaction, ISOLATION)) - 1],
    hiddenBegin: 'select 1 as n; begin transaction',
    sessionStates,
  };
}
