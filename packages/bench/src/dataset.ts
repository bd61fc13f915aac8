export const USERS = 100_000;
/** The TDS stand-in scans its tables. */
export const MSSQL_USERS = 50;
const EVENTS = 200_000;
export const COMMON_TENANTS = 4;
/** Owns only the newest events, so a plan that walks the primary key reads the whole table for it. */
export const RARE_TENANT = 9;
export const PAGE = 10;

export const TENANTS = 100;
export const PROJECTS = 2000;
export const TASKS = 100_000;
/** An ordinary login. Row-level security binds it, and on MySQL it cannot read the performance schema. */
export const TENANT_ROLE = 'tenant_app';

export function asTenantRole(url: string): string {
  return Object.assign(new URL(url), { username: TENANT_ROLE }).href;
}

export interface User {
  id: number;
  name: string;
  email: string;
  score: number;
}

export const USER_COLUMNS = 'id, name, email, score';
export const POINT_READ = `select ${USER_COLUMNS} from users where id = ?`;

/** Scatters consecutive operations over the table. */
export function idFor(n: number, ids = USERS): number {
  return (((n % ids) * 7919) % ids) + 1;
}

export function expectEqual(actual: unknown, expected: unknown, what: string): void {
  if (actual !== expected) throw new Error(`Wrong ${what}: ${String(actual)}, not ${String(expected)}`);
}

/** Checks the numbers of every row, and the text of the first. */
export function expectUsers(rows: readonly unknown[], firstId: number, count = 1): void {
  expectEqual(rows.length, count, 'number of rows');
  for (let at = 0; at < count; at++) {
    const { id, score, name } = rows[at] as User;
    expectEqual(id, firstId + at, 'id');
    expectEqual(score, (id * 7) % 1000, 'score');
    if (at === 0) expectEqual(name, `user${id}`, 'name');
  }
}

/** The id of a tenant's last event on its first page. */
export function endOfFirstPage(tenant: number): number {
  return tenant === RARE_TENANT ? EVENTS : tenant + (PAGE - 1) * COMMON_TENANTS;
}

const TABLES = [
  'create table users (id int primary key, name varchar(40), email varchar(80), score int, bio varchar(200))',
  'create table accounts (id int primary key, balance int not null)',
  'create table notes (id serial primary key, user_id int not null, body varchar(200) not null)',
];
const USER_VALUES = `n, concat('user', n), concat('user', n, '@example.com'), n * 7 % 1000, repeat('x', 120)`;
const ACCOUNTS = 'insert into accounts select id, 0 from users';

export const SEED = {
  postgres: [
    ...TABLES,
    `insert into users select ${USER_VALUES} from generate_series(1, ${USERS}) n`,
    ACCOUNTS,
    `create table events as select n as id, md5(n::text) as body,
       case when n > ${EVENTS - PAGE} then ${RARE_TENANT} else (n - 1) % ${COMMON_TENANTS} + 1 end as tenant
     from generate_series(1, ${EVENTS}) n`,
    'alter table events add primary key (id)',
    'create index on events (tenant)',
    `create role ${TENANT_ROLE}`,
    `create table projects as select n as id, n % ${TENANTS} as tenant, concat('project', n) as name
     from generate_series(1, ${PROJECTS}) n`,
    `create table tasks as select n as id, n % ${TENANTS} as tenant, (n - 1) % ${PROJECTS} + 1 as project,
       concat('task', n) as title, 0 as comments from generate_series(1, ${TASKS}) n`,
    'create table comments (id serial primary key, tenant int not null, task int not null, body text not null)',
    'alter table projects add primary key (id)',
    'alter table tasks add primary key (id)',
    'create index on tasks (project, id)',
    ...['projects', 'tasks', 'comments'].map(
      (table) => `alter table ${table} enable row level security;
        create policy own on ${table} using (tenant = current_setting('app.tenant')::int);
        grant all on ${table} to ${TENANT_ROLE}`,
    ),
    `grant usage on comments_id_seq to ${TENANT_ROLE}`,
    'vacuum analyze',
  ],
  mysql: [
    ...TABLES,
    `insert into users with recursive part (i) as (select 0 union all select i + 1 from part where i < 499)
     select ${USER_VALUES} from (select a.i * 500 + b.i + 1 as n from part a, part b) numbers
     where n <= ${USERS} order by n`,
    ACCOUNTS,
    'analyze table users, accounts',
  ],
  mssql: [
    'create table users (id int primary key, name nvarchar(40), email nvarchar(80), score int)',
    `insert into users (${USER_COLUMNS}) values ${Array.from({ length: MSSQL_USERS }, (_, at) => at + 1)
      .map((id) => `(${id}, 'user${id}', 'user${id}@example.com', ${(id * 7) % 1000})`)
      .join(', ')}`,
    `create procedure find_user @id int as select ${USER_COLUMNS} from users where id = @id`,
  ],
};
