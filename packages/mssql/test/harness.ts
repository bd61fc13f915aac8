import { once } from 'node:events';
import mssql from 'mssql';
import type { Harness } from '@pool/conformance';
import { sql } from '@pool/core';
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
const LOCK = "exec sp_getapplock N'conformance', 'Exclusive', 'Session', 0";

const sessionStates = [
  {
    name: 'setting',
    set: 'set lock_timeout 77000',
    observe: 'select @@lock_timeout as n',
    undo: 'set lock_timeout -1',
  },
  { name: 'SET option', set: 'set xact_abort on', observe: 'select @@options as n' },
  {
    name: 'implicit transaction mode',
    set: 'set implicit_transactions on',
    observe: 'select @@options as n',
  },
  { name: 'current database', set: 'use tempdb', observe: 'select db_name() as name', undo: 'use master' },
  {
    name: 'isolation level',
    set: 'set transaction isolation level serializable',
    observe: ISOLATION,
    undo: 'set transaction isolation level read committed',
  },
  {
    name: 'session context',
    set: SET_TENANT,
    observe: TENANT,
    undo: "exec sp_set_session_context N'tenant', null",
  },
  { name: 'context set inside a procedure', set: 'exec conformance_enter_tenant', observe: TENANT },
  {
    name: 'last generated id',
    set: 'insert into conformance_ids (n) values (1)',
    observe: 'select @@identity as n',
  },
  { name: 'temporary table', set: 'create table #scratch (n int)', observe: 'select n from #scratch' },
  {
    name: 'application lock',
    set: LOCK,
    // A session never conflicts with its own lock, which shows only in that it can be released.
    observe: "declare @r int; exec @r = sp_releaseapplock N'conformance', 'Session'; select @r as n",
  },
];

const playground = {
  create: [
    'create table play_items (id int identity primary key, n int, tenant nvarchar(20))',
    'create table play_log (id int identity primary key, n int)',
    "create procedure [select] @n int as exec sp_set_session_context N'tenant', @n; insert into play_log (n) values (@n)",
  ],
  drop: ['drop table if exists play_items, play_log', 'drop procedure if exists [select]'],
  migrations: [
    'create trigger play_logged on play_items after insert as insert into play_log (n) values (0)',
    `create trigger play_entered on play_items after update as ${SET_TENANT}`,
    'create or alter procedure [select] @n int as insert into play_log (n) values (@n + 10)',
  ],
  reads: [
    (n) => sql`select id, tenant from play_items where n = ${n} order by id`,
    (n) =>
      sql`select ${n} as n, cast(session_context(N'tenant') as nvarchar(20)) as tenant, @@datefirst as first`,
    () => sql`select count(*) as n, @@lock_timeout as timeout from play_log`,
  ],
  writes: [
    (n) =>
      sql`insert into play_items (n, tenant) values (${n}, cast(session_context(N'tenant') as nvarchar(20)))`,
    (n) => sql`update play_items set n = n + 1 where n = ${n}`,
    (n) => sql`exec [select] ${n}`,
    (n) => sql`insert into play_log (n) values (${n}); select scope_identity() as id`,
  ],
  sessionStatements: [
    (n) => sql`exec sp_set_session_context N'tenant', ${n}`,
    () => sql`select @@identity as id`,
    () => sql`set datefirst 3`,
    () => sql`set nocount on`,
    () => sql`set lock_timeout 9000`,
    () => sql`create table #scratch (n int)`,
  ],
  tables: ['play_items', 'play_log'],
};

/** All SQL here is real T-SQL, so that MSSQL_URL can name a real server. */
export async function mssqlHarness(spare?: TdsServer): Promise<Harness<object, MssqlConnection>> {
  const url = await sharedDatabase('mssql');
  await adminQuery(url, `create or alter procedure conformance_enter_tenant as ${SET_TENANT}`);
  await adminQuery(
    url,
    "if object_id('conformance_ids') is null create table conformance_ids (id int identity, n int)",
  );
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
    resetTakesRoundTrip: true,
    binaryType: 'varbinary(8)',
    manyRows: (count) =>
      `select value as n, replicate(N'x', 100) as filler from generate_series(1, ${count})`,
    tenant: { setting: 'tenant', expression: "cast(session_context(N'tenant') as nvarchar(100))" },
    sessionIdioms: [
      ['set lock_timeout 77', 'select @@lock_timeout as n'],
      ['use tempdb', 'select db_name() as name'],
      [SET_TENANT, TENANT],
      ['create table #kept (n int)', 'select count(*) as n from #kept'],
      [
        'insert into conformance_ids (n) values (1)',
        'select case when @@identity > 0 then 1 else 0 end as n',
      ],
      [LOCK, "declare @r int; exec @r = sp_releaseapplock N'conformance', 'Session'; select @r as n"],
    ],
    hiddenChanges: (table) =>
      [
        ['a trigger that sets context', SET_TENANT, TENANT],
        [
          'a trigger that generates an id',
          'insert into conformance_ids (n) values (1)',
          'select @@identity as n',
        ],
      ].map(([name, body, observe]) => ({
        name,
        statement: `update ${table} set n = n + 1 where id = 1`,
        plant: [`create trigger ${table}_hidden on ${table} after update as ${body}`],
        observe,
      })),
    playground,
  };
}
