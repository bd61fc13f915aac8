import Cursor from 'pg-cursor';
import type { Client } from 'pg';
import type { Harness } from '@pool/conformance';
import { adminQuery, sharedDatabase, type PostgresServer } from '@pool/testbed';
import { pgDriver } from '../src/index.js';
import { playground } from './playground.js';

// Roles belong to the whole server, where another test may be making the same one.
const ROLE = 'conformance_tenant';

const SCHEMA = `
  do $$ begin create role ${ROLE}; exception when duplicate_object or unique_violation then null; end $$;
  create schema other;
  create function enter_tenant() returns text language sql as $$ select set_config('app.tenant', 'b', false) $$;
  create function looks_harmless() returns boolean stable language plpgsql
    as $$ begin return enter_tenant() is not null; end $$;
  create function enter_on_write() returns trigger language plpgsql
    as $$ begin perform enter_tenant(); return new; end $$;
  create function run_argument() returns trigger language plpgsql as $$ begin execute tg_argv[0]; return new; end $$;
  create view entering as select looks_harmless();
  create view current_tenant as select current_setting('app.tenant', true) as tenant;
  create sequence tickets;
  create table orders (id serial);
  create function last_order() returns bigint language sql as 'select lastval()';
  create table counter as select 0 as n;
  create function count_up() returns int language sql as 'update counter set n = n + 1 returning n';
  create view counting as select count_up() as n;
  create function log(level text, message text) returns void language plpgsql
    as $$ begin perform count_up(); exception when others then null; end $$;
  create function nap(id int) returns text stable language sql as 'select pg_sleep((id - 1) * 2)::text';
  create view naps as select id, nap(id) as slept from generate_series(1, 2) id`;

const TENANT_VALUE = "current_setting('app.tenant', true)";
const TENANT = `select coalesce(${TENANT_VALUE}, '') as tenant`;
const LOCKS = "select objid from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()";

const trigger = (table, action) =>
  `create trigger planted before update on ${table} for each row execute function ${action}`;
const quoted = (text) => `'${text.replaceAll("'", "''")}'`;

function hiddenChanges(table) {
  const view = {
    create: [`create view ${table}_view as select id from ${table}`],
    drop: [`drop view ${table}_view`],
    statement: `select id from ${table}_view where id = 1`,
    observe: TENANT,
  };
  const write = { statement: `update ${table} set n = n + 1 where id = 1`, observe: TENANT };
  const running = (text) => [trigger(table, `run_argument(${quoted(text)})`)];
  return [
    {
      name: 'a view',
      ...view,
      plant: [`create or replace view ${table}_view as select id from ${table} where looks_harmless()`],
    },
    {
      name: 'a policy',
      ...view,
      // A superuser is exempt from policies, but not through a view that somebody else owns.
      plant: [
        `grant select on ${table} to ${ROLE}`,
        `alter view ${table}_view owner to ${ROLE}`,
        `alter table ${table} enable row level security`,
        `create policy planted on ${table} using (looks_harmless())`,
      ],
    },
    { name: 'a trigger', ...write, plant: [trigger(table, 'enter_on_write()')] },
    {
      name: 'a trigger that takes a lock',
      ...write,
      plant: running('select pg_advisory_lock(78)'),
      observe: LOCKS,
    },
    {
      name: 'a trigger that takes a role',
      ...write,
      plant: running('set role pg_write_all_data'),
      observe: 'select current_user',
    },
    {
      name: 'a trigger that makes a temporary table',
      ...write,
      plant: running('create temp table if not exists scratch (n int)'),
      observe: 'select * from scratch',
    },
    {
      name: 'a trigger that listens',
      ...write,
      plant: running('listen news'),
      observe: 'select pg_listening_channels()',
    },
    {
      name: 'a domain',
      ...write,
      create: [`create domain ${table}_count as int`, `alter table ${table} alter n type ${table}_count`],
      drop: [`drop domain ${table}_count cascade`],
      plant: [`alter domain ${table}_count add check (looks_harmless()) not valid`],
    },
    {
      name: 'a function that is named like a built-in one',
      create: [`create function sign(${table}) returns boolean language sql as 'select true'`],
      drop: [`drop function sign(${table})`],
      statement: `select sign(t) from ${table} t where id = 1`,
      plant: [
        `create or replace function sign(${table}) returns boolean language sql as 'select looks_harmless()'`,
      ],
      observe: TENANT,
    },
  ];
}

const sessionStates = [
  {
    name: 'setting',
    set: "set lock_timeout = '77s'",
    observe: 'show lock_timeout',
    undo: 'reset lock_timeout',
  },
  { name: 'search path', set: 'set search_path = other', observe: 'show search_path', undo: 'reset all' },
  { name: 'role', set: 'set role pg_monitor', observe: 'select current_user', undo: 'reset role' },
  { name: 'session user', set: 'set session authorization pg_monitor', observe: 'select session_user' },
  { name: 'variable from set_config', set: "select set_config('app.tenant', 'a', false)", observe: TENANT },
  {
    name: 'variable set inside a function',
    set: 'select enter_tenant()',
    observe: TENANT,
    undo: 'reset app.tenant',
  },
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
  {
    name: 'temporary table',
    set: 'create temp table scratch (n int)',
    observe: 'select * from scratch',
    undo: 'drop table scratch',
  },
  {
    name: 'table from SELECT INTO',
    set: 'select 1 as n into temp scratch',
    observe: 'select * from scratch',
  },
  {
    name: 'advisory lock',
    set: 'select pg_advisory_lock(77)',
    observe: LOCKS,
  },
  { name: 'LISTEN', set: 'listen news', observe: 'select pg_listening_channels()', undo: 'unlisten *' },
  {
    name: 'cursor',
    set: 'declare held cursor with hold for select 1',
    observe: "select name from pg_cursors where name = 'held'",
  },
  {
    name: 'statement from PREPARE',
    set: 'prepare mine as select 1',
    observe: 'execute mine',
    undo: 'deallocate mine',
  },
  { name: 'sequence value', set: "select nextval('tickets')", observe: "select currval('tickets')" },
  { name: 'last generated id', set: 'insert into orders default values', observe: 'select lastval()' },
  {
    name: 'last id through a function',
    set: 'insert into orders default values',
    observe: 'select last_order()',
  },
];

const sessionIdioms = [
  ['select pg_try_advisory_lock(79)', 'select pg_advisory_unlock(79)'],
  ["select set_config('app.tenant', 'a', false)", TENANT],
  ["set lock_timeout = '77s'", 'show lock_timeout'],
  ['create temp table scratch as select 1 as n', 'select n from scratch'],
  ['insert into orders default values', 'select lastval() > 0 as known'],
  ["select nextval('tickets')", "select currval('tickets') > 0 as known"],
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

    jsonType: 'jsonb',
    binaryType: 'bytea',
    manyRows: (count) => `select generate_series(1, ${count}) as n, repeat('x', 200) as filler`,

    detectsDeadlocks: true,
    isolationOf: (transaction) => valueOf(transaction, 'show transaction_isolation'),
    hiddenBegin: 'select 1; begin',
    atCommit: (table, text) => [
      `create constraint trigger at_commit after insert on ${table} initially deferred
        for each row execute function run_argument(${quoted(text)})`,
    ],
    sessionStates,
    hiddenChanges,
    sessionIdioms,
    tenant: { setting: 'app.tenant', expression: TENANT_VALUE },
    tenantViews: { enter: 'select * from entering', read: 'select tenant from current_tenant' },
    rowSecurity: {
      role: ROLE,
      protect: (table) => [
        `grant all on ${table} to ${ROLE}`,
        `alter table ${table} enable row level security`,
        `create policy own_rows on ${table} using (tenant = ${TENANT_VALUE})`,
      ],
    },
    playground: playground(ROLE),
    preparedCount: (session) => valueOf(session, 'select count(*)::int from pg_prepared_statements'),
    otherSchema: { name: 'other', use: 'set search_path = other' },
    blockReads: (table) => ['begin', `lock table ${table}`],
    slowRead: 'select id, slept from naps where id = $1',
    hiddenWrites: {
      reads: ['select n from counting', "select log('info', 'hello')"],
      count: 'select n from counter',
    },
  };
}
