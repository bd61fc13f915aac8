import { once } from 'node:events';
import type { Connection } from 'mysql2/promise';
import type { Harness } from '@pool/conformance';
import { adminQuery, sharedDatabase, type MysqlServer } from '@pool/testbed';
import { mysql2Driver } from '../src/index.js';
import { playground } from './playground.js';

export const NUMBERS = [
  'create table numbers (one int, n int, primary key (one, n))',
  `insert into numbers values ${Array.from({ length: 10_000 }, (_, n) => `(1, ${n})`).join(', ')}`,
];

/** The join follows the primary key, so the rows come in order and the server stores none. */
export const manyRows = (count) => `select a.n * 10000 + b.n + 1 as n, repeat('x', 200) as filler
  from numbers a straight_join numbers b force index (primary) on b.one = a.one limit ${count}`;

const SCHEMA = [
  'create procedure begin_quietly() start transaction',
  "create function enter_tenant() returns int deterministic begin set @tenant = 'b'; return 1; end",
  'create table tickets (id int auto_increment primary key)',
  'create table counter as select 0 as n',
  'create function count_up() returns int deterministic begin update counter set n = n + 1; return 1; end',
  'create view counting as select count_up() as n',
  `create function count_quietly() returns int deterministic
    begin declare continue handler for sqlexception begin end; update counter set n = n + 1; return 1; end`,
  'create view counting_quietly as select count_quietly() as n',
  'create function tenant() returns char(40) deterministic return @tenant',
  'create view entering as select enter_tenant() as n',
  'create view current_tenant as select tenant() as tenant',
  'create function last_ticket() returns int deterministic return last_insert_id()',
  'create procedure count_naps(out n int) select count(*) into n from nap_lengths',
  ...NUMBERS,
  'create table nap_lengths (id int primary key, seconds int)',
  'insert into nap_lengths values (1, 0), (2, 2)',
  'create function nap(seconds int) returns int deterministic return sleep(seconds)',
  'create view naps as select id, nap(seconds) as slept from nap_lengths',
];

// Root writes even to a read-only server, so the spare one is used through ordinary logins.
const SPARE_LOGINS = [
  "create user app identified by 'app'",
  "create user limited identified by 'limited' with max_user_connections 2",
  'grant all on test.* to app, limited',
];

const TENANT_VALUE = 'cast(@tenant as char)';
const TENANT = `select ${TENANT_VALUE} as tenant`;
const TENANT_VIEW = 'select tenant from current_tenant';

function hiddenChanges(table) {
  const view = {
    create: [`create view ${table}_view as select id from ${table}`],
    drop: [`drop view ${table}_view`],
    statement: `select id from ${table}_view where id = 1`,
    plant: [`create or replace view ${table}_view as select id from ${table} where enter_tenant() = 1`],
  };
  const trigger = (action) => ({
    statement: `update ${table} set n = n + 1 where id = 1`,
    plant: [`create trigger ${table}_planted before update on ${table} for each row ${action}`],
  });
  return [
    { name: 'a view', ...view, observe: TENANT },
    { name: 'a view, for a reader of another view', ...view, observe: TENANT_VIEW },
    { name: 'a trigger', ...trigger("set @tenant = 'b'"), observe: TENANT },
    { name: 'a trigger, for a reader of a view', ...trigger("set @tenant = 'b'"), observe: TENANT_VIEW },
    {
      name: 'a trigger that makes a setting',
      ...trigger("set time_zone = '+07:00'"),
      observe: 'select @@time_zone',
    },
    {
      name: 'a trigger that takes a lock',
      ...trigger(`set new.n = get_lock('${table}', 0)`),
      observe: `select is_free_lock('${table}')`,
    },
  ];
}

const sessionIdioms = [
  ['select sql_calc_found_rows id from nap_lengths limit 1', 'select found_rows()'],
  ['call count_naps(@naps)', 'select @naps'],
  ['insert into tickets values ()', 'select last_insert_id() > 0 as known'],
  ["select get_lock(concat(database(), 'idiom'), 0)", "select release_lock(concat(database(), 'idiom'))"],
  ["select @tenant := 'a'", TENANT],
  ["set time_zone = '+07:00'", 'select @@time_zone'],
  ['create temporary table scratch as select 1 as n', 'select n from scratch'],
];

const sessionStates = (flavor, otherDatabase, role) => [
  {
    name: 'setting',
    set: "set time_zone = '+07:00'",
    observe: 'select @@time_zone',
    undo: 'set time_zone = default',
  },
  { name: 'SQL mode', set: "set sql_mode = 'ANSI_QUOTES'", observe: 'select @@sql_mode' },
  {
    name: 'character set',
    set: 'set names latin1',
    observe: 'select @@character_set_results, @@collation_connection',
  },
  { name: 'autocommit mode', set: 'set autocommit = 0', observe: 'select @@autocommit' },
  { name: 'role', set: `set role ${role}`, observe: 'select current_role()' },
  { name: 'current database', set: `use ${otherDatabase}`, observe: 'select database()' },
  { name: 'user variable', set: "set @tenant = 'a'", observe: TENANT, undo: 'set @tenant = null' },
  { name: 'variable assigned in a SELECT', set: "select @tenant := 'a'", observe: TENANT },
  { name: 'variable from SELECT INTO', set: "select 'a' into @tenant", observe: TENANT },
  { name: 'variable set inside a function', set: 'select enter_tenant()', observe: TENANT },
  {
    name: 'isolation level',
    set: 'set session transaction isolation level serializable',
    observe: flavor === 'mariadb' ? 'select @@tx_isolation' : 'select @@transaction_isolation',
  },
  {
    name: 'temporary table',
    set: 'create temporary table scratch (n int)',
    observe: 'select * from scratch',
    undo: 'drop temporary table scratch',
  },
  {
    name: 'named lock',
    set: 'select get_lock(database(), 0)',
    observe: 'select is_free_lock(database())',
  },
  { name: 'table lock', set: 'lock tables tickets read', observe: 'select count(*) from nap_lengths' },
  { name: 'open handler', set: 'handler nap_lengths open as held', observe: 'handler held read first' },
  { name: 'statement from PREPARE', set: "prepare mine from 'select 1'", observe: 'execute mine' },
  { name: 'last generated id', set: 'insert into tickets values ()', observe: 'select last_insert_id()' },
  {
    name: 'last id through a function',
    set: 'insert into tickets values ()',
    observe: 'select last_ticket()',
  },
];

export async function mysqlHarness(spare: MysqlServer): Promise<Harness<unknown, Connection>> {
  const url = await sharedDatabase('mysql');
  const otherDatabase = new URL(await sharedDatabase('mysql')).pathname.slice(1);
  const role = 'pool_conformance';
  for (const text of [...SCHEMA, `create role if not exists ${role}`, `grant ${role} to current_user`])
    await adminQuery(url, text);
  for (const text of SPARE_LOGINS) await adminQuery(spare.url, text);
  const spareUrl = (user) => Object.assign(new URL(spare.url), { username: user, password: user });
  const untrusted = spareUrl('app');
  untrusted.searchParams.set('ssl-mode', 'VERIFY_IDENTITY');
  const rowsOf = async (session, text) => (await session.query(text)).rows;

  return {
    url,
    driver: mysql2Driver,
    refreshingDriver: mysql2Driver,
    untrustedUrl: untrusted.href,
    limitedUrl: spareUrl('limited').href,
    spare: {
      ...spare,
      url: spareUrl('app').href,
      setReadOnly: (readOnly) => adminQuery(spare.url, `set global read_only = ${readOnly}`),
    },
    sessionId: async (session) => Number((await rowsOf(session, 'select connection_id() as id'))[0].id),
    kill: (id) => adminQuery(url, `kill ${id}`),
    isOpen: async (id) =>
      (await adminQuery(url, `select 1 from information_schema.processlist where id = ${id}`)).length > 0,

    native: async (connection, text) => (await connection.query(text))[0],
    async derive(connection) {
      const statement = await connection.prepare('select 1');
      return () => statement.execute([]);
    },
    abandonStream(connection) {
      const manyRows = `with recursive s (n) as (select 1 union all select n + 1 from s where n < 500)
        select repeat('x', 200) from s a, s b`;
      return once(
        connection.connection
          .query(manyRows)
          .stream()
          .on('error', () => {}),
        'readable',
      );
    },
    eventName: 'end',

    jsonType: 'json',
    binaryType: 'varbinary(8)',
    manyRows,

    detectsDeadlocks: true,
    async isolationOf(transaction) {
      // The server refreshes this table only after nobody has read it for 100 ms.
      await transaction.query('select sleep(0.12)');
      const [{ level }] = await rowsOf(
        transaction,
        'select trx_isolation_level as level from information_schema.innodb_trx where trx_mysql_thread_id = connection_id()',
      );
      return level.toLowerCase();
    },
    checksAfterLease: true,
    hiddenBegin: 'call begin_quietly()',
    sessionStates: sessionStates(spare.flavor, otherDatabase, role),
    hiddenChanges,
    sessionIdioms,
    tenant: { setting: '@tenant', expression: TENANT_VALUE },
    tenantViews: { enter: 'select n from entering', read: TENANT_VIEW },
    playground,
    async preparedCount(session) {
      const rows = await rowsOf(session, "show session status like 'Com\\_stmt\\_%'");
      const count = (name) => Number(rows.find((row) => row.Variable_name === `Com_stmt_${name}`).Value);
      return count('prepare') - count('reprepare') - count('close');
    },
    otherSchema: { name: otherDatabase, use: `use ${otherDatabase}` },
    blockReads: (table) => [`lock tables ${table} write`],
    slowRead: 'select id, slept from naps where id = ?',
    hiddenWrites: {
      reads: ['select n from counting', 'select n from counting_quietly'],
      count: 'select n from counter',
    },
  };
}
