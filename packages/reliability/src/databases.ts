import type { Driver } from '@pool/core';
import {
  adminQuery,
  startMysql,
  startPostgres,
  startReplicaSet,
  startTdsServer,
  type PostgresServer,
  type ReplicaSet,
} from '@pool/testbed';

export interface Server {
  readonly url: string;
  halt(options?: { crash?: boolean }): Promise<void>;
  start(): Promise<void>;
  stop(): Promise<void>;
}

/** What differs between databases. `name` is that of a login and of its own schema or database. */
export interface Database {
  readonly label: string;
  start(): Promise<Server>;
  /** Starts a primary with two streaming replicas. */
  startReplicaSet?: () => Promise<ReplicaSet>;
  driver(url: string): Promise<Driver<unknown>>;
  /** Makes an ordinary login with a place for its tables, and returns its URL. */
  createLogin(server: string, name: string): Promise<string>;
  limitLogin?: (name: string, connections: number) => string;
  /** Starts a second server. `switchOver` makes it the only writable one, and ends no session. */
  startSuccessor?: (
    primary: Server,
    name: string,
    schema: string[],
  ) => Promise<{ url: string; switchOver(): Promise<void> }>;
  readonly begin: string;
  readonly sessionId: string;
  /** The ids of the login's sessions, apart from the one that asks. */
  readonly otherSessions: string;
  readonly otherBusySessions: string;
  kill(id: number): string;
  sleep(seconds: number): string;
  /** An expression that is null or empty until `setTenant` has run. */
  readonly tenant: string;
  setTenant(tenant: string): string;
  /** The tenant's name in `settings`. */
  readonly tenantSetting: string;
  readonly tenantRoutine: { create: string; call: string };
  readonly temporaryTable: { create: string; read: string };
  /** Takes a session's lock without waiting, and gives `n` = 1 if it got it. */
  tryLock(key: number): string;
}

/** The URL with some parts replaced. */
export function urlWith(url: string, parts: Partial<URL>): string {
  return Object.assign(new URL(url), parts).href;
}

export function addressOf(url: string) {
  const { hostname: host, port } = new URL(url);
  return { host, port: Number(port) };
}

export async function runAll(url: string, statements: string[]): Promise<void> {
  for (const statement of statements) await adminQuery(url, statement);
}

const POSTGRES_SESSIONS = `select pid as n from pg_stat_activity
  where usename = current_user and backend_type = 'client backend' and pid <> pg_backend_pid()`;

const postgres: Database = {
  label: 'PostgreSQL',
  start: () => startPostgres(),
  startReplicaSet: () => startReplicaSet('postgres', { replicas: 2 }),
  driver: async (url) => (await import('@pool/pg')).pgDriver(url),
  async createLogin(server, name) {
    await adminQuery(server, `create user ${name} password 'secret'; create schema authorization ${name}`);
    return urlWith(server, { username: name, password: 'secret' });
  },
  limitLogin: (name, connections) => `alter role ${name} connection limit ${connections}`,
  async startSuccessor(server) {
    const primary = server as PostgresServer;
    const replica = await primary.startReplica();
    return {
      url: replica.url,
      async switchOver() {
        await replica.promote();
        await primary.setReadOnly(true);
      },
    };
  },
  begin: 'begin',
  sessionId: 'select pg_backend_pid() as n',
  otherSessions: POSTGRES_SESSIONS,
  otherBusySessions: `${POSTGRES_SESSIONS} and state = 'active'`,
  kill: (id) => `select pg_terminate_backend(${id})`,
  sleep: (seconds) => `select pg_sleep(${seconds})`,
  tenant: "current_setting('app.tenant', true)",
  tenantSetting: 'app.tenant',
  setTenant: (tenant) => `set app.tenant = '${tenant}'`,
  tenantRoutine: {
    create: `create function enter_tenant() returns text language sql
      as $$ select set_config('app.tenant', 'a', false) $$`,
    call: 'select enter_tenant()',
  },
  temporaryTable: { create: 'create temporary table scratch (n int)', read: 'select n from scratch' },
  tryLock: (key) => `select pg_try_advisory_lock(${key})::int as n`,
};

const MYSQL_SESSIONS = `select id as n from information_schema.processlist
  where user = substring_index(user(), '@', 1) and id <> connection_id()`;

function mysqlFamily(flavor: 'mysql' | 'mariadb', label: string): Database {
  const database: Database = {
    label,
    start: () => startMysql({ flavor }),
    startReplicaSet: () =>
      startReplicaSet(flavor, { replicas: 2, settings: { log_bin_trust_function_creators: true } }),
    driver: async (url) => (await import('@pool/mysql2')).mysql2Driver(url),
    async createLogin(server, name) {
      await runAll(server, [
        `create database ${name}`,
        `create user ${name} identified by 'secret'`,
        `grant all on ${name}.* to ${name}`,
      ]);
      return urlWith(server, { username: name, password: 'secret', pathname: name });
    },
    limitLogin: (name, connections) => `alter user ${name} with max_user_connections ${connections}`,
    async startSuccessor(primary, name, schema) {
      const { url } = await database.start();
      await runAll(await database.createLogin(url, name), schema);
      return { url, switchOver: () => runAll(primary.url, ['set global read_only = 1']) };
    },
    begin: 'begin',
    sessionId: 'select connection_id() as n',
    otherSessions: MYSQL_SESSIONS,
    otherBusySessions: `${MYSQL_SESSIONS} and command in ('Query', 'Execute')`,
    kill: (id) => `kill ${id}`,
    // A sleep that is the whole statement ends without an error when it is interrupted.
    sleep: (seconds) => `select n from counter where sleep(${seconds}) = 0`,
    tenant: 'cast(@tenant as char)',
    tenantSetting: '@tenant',
    setTenant: (tenant) => `set @tenant = '${tenant}'`,
    tenantRoutine: {
      create:
        "create function enter_tenant() returns int deterministic begin set @tenant = 'a'; return 1; end",
      call: 'select enter_tenant()',
    },
    temporaryTable: postgres.temporaryTable,
    tryLock: (key) => `select get_lock('${key}', 0) as n`,
  };
  return database;
}

const setSessionContext = (tenant: string) => `exec sp_set_session_context N'tenant', N'${tenant}'`;

/** The stand-in has one login and no connection limit, and ends every session when it turns read-only. */
const mssql: Database = {
  label: 'TDS stand-in',
  start: () => startTdsServer(),
  driver: async (url) => (await import('@pool/mssql')).mssqlDriver(url),
  async createLogin(server, name) {
    await adminQuery(server, `create database ${name}`);
    return urlWith(server, { pathname: name });
  },
  begin: 'begin transaction',
  sessionId: 'select @@spid as n',
  otherSessions:
    'select session_id as n from sys.dm_exec_sessions where database_id = db_id() and session_id <> @@spid',
  otherBusySessions:
    'select session_id as n from sys.dm_exec_requests where database_id = db_id() and session_id <> @@spid',
  kill: (id) => `kill ${id}`,
  sleep: (seconds) => `waitfor delay '00:00:${seconds.toFixed(3).padStart(6, '0')}'`,
  tenant: "cast(session_context(N'tenant') as nvarchar(20))",
  tenantSetting: 'tenant',
  setTenant: setSessionContext,
  tenantRoutine: {
    create: `create procedure enter_tenant as ${setSessionContext('a')}`,
    call: 'exec enter_tenant',
  },
  temporaryTable: { create: 'create table #scratch (n int)', read: 'select n from #scratch' },
  tryLock: (key) =>
    `declare @r int; exec @r = sp_getapplock N'${key}', 'Exclusive', 'Session', 0; select @r + 1 as n`,
};

export const DATABASES = {
  postgres,
  mysql: mysqlFamily('mysql', 'MySQL'),
  mariadb: mysqlFamily('mariadb', 'MariaDB'),
  mssql,
};

export type DatabaseName = keyof typeof DATABASES;
