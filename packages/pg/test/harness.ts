import Cursor from 'pg-cursor';
import type { Client } from 'pg';
import type { Harness } from '@pool/conformance';
import { adminQuery, sharedDatabase, type PostgresServer } from '@pool/testbed';
import { pgDriver } from '../src/index.js';

const SCHEMA = `
  create schema other;
  create function enter_tenant() returns text language sql as $$ select set_config('app.tenant', 'b', false) $$;
  create sequence tickets;
  create table counter as select 0 as n;
  create function count_up() returns int language sql as 'update counter set n = n + 1 returning n';
  create view counting as select count_up() as n;
  create function nap(id int) returns text stable language sql as 'select pg_sleep((id - 1) * 2)::text';
  create view naps as select id, nap(id) as slept from generate_series(1, 2) id`;

const TENANT = "select coalesce(current_setting('app.tenant', true), '') as tenant";

const sessionStates = [
  { name: 'setting', set: "set lock_timeout = '77s'", observe: 'show lock_timeout' },
  { name: 'search path', set: 'set search_path = other', observe: 'show search_path' },
  { name: 'role', set: 'set role pg_monitor', observe: 'select current_user' },
  { name: 'session user', set: 'set session authorization pg_monitor', observe: 'select session_user' },
  { name: 'variable from set_config', set: "select set_config('app.tenant', 'a', false)", observe: TENANT },
  { name: 'variable set inside a function', set: 'select enter_tenant()', observe: TENANT },
  {
    name: 'setting changed through pg_settings',
    set: "update pg_settings set setting = '77000' where name = 'lock_timeout'",
    observe: 'show lock_timeout',
  },
  {
    name: 'isolation level',
    set: 'set session characteristics as transaction isolation level serializable',
    observe: 'show transaction_isolation',
  },
  { name: 'temporary table', set: 'create temp table scratch (n int)', observe: 'select * from scratch' },
  {
    name: 'table from SELECT INTO',
    set: 'select 1 as n into temp scratch',
    observe: 'select * from scratch',
  },
  {
    name: 'advisory lock',
    set: 'select pg_advisory_lock(77)',
    observe: "select objid from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()",
  },
  { name: 'LISTEN', set: 'listen news', observe: 'select pg_listening_channels()' },
  {
    name: 'cursor',
    set: 'declare held cursor with hold for select 1',
    observe: "select name from pg_cursors where name = 'held'",
  },
  { name: 'statement from PREPARE', set: 'prepare mine as select 1', observe: 'execute mine' },
  { name: 'sequence value', set: "select nextval('tickets')", observe: "select currval('tickets')" },
];

export async function pgHarness(spare: PostgresServer): Promise<Harness<object, Client>> {
  const url = await sharedDatabase('postgres');
  await adminQuery(url, SCHEMA);
  await adminQuery(spare.url, "create role limited login password 'limited' connection limit 2");
  const valueOf = async (session, text) => Object.values((await session.query(text)).rows[0])[0];

  return {
    url,
    driver: pgDriver,
    refreshingDriver: pgDriver,
    untrustedUrl: `${spare.url}?sslmode=verify-full`,
    limitedUrl: Object.assign(new URL(spare.url), { username: 'limited', password: 'limited' }).href,
    spare,
    sessionId: (session) => valueOf(session, 'select pg_backend_pid()'),
    kill: (id) => adminQuery(url, `select pg_terminate_backend(${id}, 5000)`),
    isOpen: async (id) =>
      (await adminQuery(url, `select 1 from pg_stat_activity where pid = ${id}`)).length > 0,

    native: async (client, text) => (await client.query(text)).rows,
    async derive(client) {
      const query = client.query.bind(client);
      return () => query(new Cursor('select 1')).read(1);
    },
    abandonStream: (client) => client.query(new Cursor('select generate_series(1, 1000)')).read(1),
    eventName: 'notification',

    detectsDeadlocks: true,
    isolationOf: (transaction) => valueOf(transaction, 'show transaction_isolation'),
    hiddenBegin: 'select 1; begin',
    sessionStates,
    preparedCount: (session) => valueOf(session, 'select count(*)::int from pg_prepared_statements'),
    otherSchema: { name: 'other', use: 'set search_path = other' },
    blockReads: (table) => ['begin', `lock table ${table}`],
    slowRead: 'select id, slept from naps where id = $1',
    hiddenWrite: { read: 'select n from counting', count: 'select n from counter' },
  };
}
