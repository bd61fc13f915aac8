import { sql } from '@pool/core';

const stamp = (body) => `create or replace function play.stamp() returns trigger language plpgsql
  as $$ begin ${body}; return new; end $$`;
const sign = (
  body,
) => `create or replace function public.sign(a text, b int) returns text stable language plpgsql
  as $$ begin return ${body}; end $$`;
const listing = (filter) =>
  `create or replace view play."select" as select id, n from play.items where ${filter}`;

/** `role` owns a view, so that a policy applies to whoever reads it. */
export const playground = (role) => ({
  create: [
    'create schema play',
    'create table play.items (id int primary key, n int, tenant text)',
    'insert into play.items select id, 0 from generate_series(1, 3) id',
    'create table play."order" (id serial, n int, tenant text, last bigint)',
    'create table play.notes (text text)',
    `create function play.tenant() returns text stable language sql
      as $$ select nullif(current_setting('app.tenant', true), '') $$`,
    `create function play.count(tenant text) returns text language sql
      as $$ select set_config('app.tenant', tenant, false) $$`,
    `create function public.round(note text) returns int language plpgsql
      as $$ begin insert into play.notes values (note); return 1; exception when others then return 0; end $$`,
    sign('a || b'),
    stamp('new.tenant = play.tenant()'),
    'create trigger stamp before insert on play."order" for each row execute function play.stamp()',
    'create trigger stamp before update on play.items for each row execute function play.stamp()',
    listing('true'),
    'create view play.whoami as select play.tenant(), current_user::text as login',
    'create view play.guarded as select id from play.items',
    `grant usage on schema play to ${role}; grant all on all tables in schema play to ${role}`,
    `grant all on all sequences in schema play to ${role}`,
    `alter view play.guarded owner to ${role}`,
    'alter table play.items enable row level security',
    'create policy visible on play.items using (true)',
  ],
  drop: [
    'drop schema if exists play cascade',
    'drop function if exists public.sign(text, int), public.round(text)',
  ],
  migrations: [
    'alter table play.items add column extra int default 7',
    'alter table play.items drop column extra',
    'alter table play."order" alter n type numeric',
    'alter table play."order" alter n type int',
    stamp("new.tenant = play.tenant(); perform play.count('trigger')"),
    stamp('new.tenant = play.tenant()'),
    sign('play.count(a || b)'),
    sign("coalesce(play.tenant(), 'nobody')"),
    listing("play.count('view') is not null"),
    listing("round('view ' || id) = 1"),
    "alter policy visible on play.items using (play.count('policy') is not null)",
    'alter policy visible on play.items using (play.tenant() is null)',
  ],
  reads: [
    (n) => sql`select * from play.items where id = ${n}`,
    (n) => sql`select * from play."select" where id = ${n}`,
    (n) => sql`select * from play.guarded where id <= ${n} order by id`,
    (n) => sql`select n, tenant from play."order" where id = ${n}`,
    () => sql`select * from play.whoami`,
    (n) => sql`select sign('t', ${n})`,
    (n) => sql`select round(${`note ${n}`}::text)`,
    (n) => sql`select 10 / (${n} - 1) as ratio`,
  ],
  writes: [
    (n) => sql`insert into play."order" (n) values (${n}) returning *`,
    (n) => sql`update play.items set n = n + 1 where id = ${n} returning *`,
    (n) => sql`insert into play.items (id, n) values (${n}, 0)`,
    (n) => sql`delete from play.items where id = ${n + 2}`,
  ],
  sessionStatements: [
    (n) => sql`select set_config('app.tenant', ${`t${n}`}, false)`,
    () => sql`set role ${sql.identifier(role)}`,
    () => sql`select lastval()`,
    () => sql`create temp table scratch as select play.tenant()`,
    () => sql`select * from scratch`,
    (n) => sql`insert into play."order" (n, last) values (${n}, lastval())`,
  ],
  tables: ['play.items', 'play."order"', 'play.notes'],
});
