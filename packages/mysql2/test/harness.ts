import { once } from 'node:events';
import type { Connection } from 'mysql2/promise';
import type { Harness } from '@pool/conformance';
import { adminQuery, sharedDatabase, type MysqlServer } from '@pool/testbed';
import { mysql2Driver } from '../src/index.js';

const SCHEMA = [
  'create procedure begin_quietly() start transaction',
  "create function enter_tenant() returns int deterministic begin set @tenant = 'b'; return 1; end",
  'create table tickets (id int auto_increment primary key)',
  'create table counter as select 0 as n',
  'create function count_up() returns int deterministic begin update counter set n = n + 1; return 1; end',
  'create view counting as select count_up() as n',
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

const TENANT = 'select cast(@tenant as char) as tenant';

const sessionStates = (flavor, otherDatabase, role) => [
  { name: 'setting', set: "set time_zone = '+07:00'", observe: 'select @@time_zone' },
  { name: 'SQL mode', set: "set sql_mode = 'ANSI_QUOTES'", observe: 'select @@sql_mode' },
  {
    name: 'character set',
    set: 'set names latin1',
    observe: 'select @@character_set_results, @@collation_connection',
  },
  { name: 'autocommit mode', set: 'set autocommit = 0', observe: 'select @@autocommit' },
  { name: 'role', set: `set role ${role}`, observe: 'select current_role()' },
  { name: 'current database', set: `use ${otherDatabase}`, observe: 'select database()' },
  { name: 'user variable', set: "set @tenant = 'a'", observe: TENANT },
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
  },
  {
    name: 'named lock',
    set: 'select get_lock(database(), 0)',
    observe: 'select is_free_lock(database())',
  },
  { name: 'table lock', set: 'lock tables tickets read', observe: 'select count(*) from nap_lengths' },
  { name: 'open handler', set: 'handler nap_lengths open as held', observe: 'handler held read first' },
  { name: 'statement from PREPARE', set: "prepare mine from 'select 1'", observe: 'execute mine' },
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
    hiddenBegin: 'call begin_quietly()',
    sessionStates: sessionStates(spare.flavor, otherDatabase, role),
    async preparedCount(session) {
      const rows = await rowsOf(session, "show session status like 'Com\\_stmt\\_%'");
      const count = (name) => Number(rows.find((row) => row.Variable_name === `Com_stmt_${name}`).Value);
      return count('prepare') - count('reprepare') - count('close');
    },
    otherSchema: { name: otherDatabase, use: `use ${otherDatabase}` },
    blockReads: (table) => [`lock tables ${table} write`],
    slowRead: 'select id, slept from naps where id = ?',
    hiddenWrite: { read: 'select n from counting', count: 'select n from counter' },
  };
}
