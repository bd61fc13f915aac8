import { adminQuery, sharedDatabase } from '@pool/testbed';
import { beforeAll, expect, it } from 'vitest';
import { BORROWED } from '../src/handle.js';
import { open, value } from './setup.js';

let url;
beforeAll(async () => {
  url = await sharedDatabase('postgres');
  await adminQuery(
    url,
    `create table visits (n int);
    create table names (name text); insert into names values ('deep');
    create function inner_set() returns void language plpgsql
      as $$ begin perform set_config('app.nested', 'kept', false); end $$;
    create function visit() returns void language plpgsql
      as $$ begin insert into visits values (1); perform inner_set(); end $$;
    create view entering as select inner_set()::text; create table logins (n int);
    create function on_login() returns trigger language plpgsql as $$ begin perform inner_set(); return new; end $$;
    create trigger on_login before insert on logins for each row execute function on_login();
    create function log(text) returns text return inner_set()::text;
    create function made_up() returns text language sql
      as $$ select set_config('app.' || name, 'kept', false) from names $$;
    create function visit_made_up() returns text language sql
      as $$ insert into names values ('x'); select made_up() $$`,
  );
});

function setUpBy(text, values?) {
  return open(url, { max: 1, onConnect: (session) => session.query(text, values) });
}

const borrow = (pool, text) => pool.use((lease) => lease.query(text));

it.each([
  ['a SET', ["set work_mem = '7MB'"], 'work_mem', '7MB'],
  ['a list', ['set search_path = "A b", public'], 'search_path', '"A b", public'],
  ['a role', ['set role pg_monitor'], 'role', 'pg_monitor'],
  ['a session user', ['set session authorization pg_monitor'], 'session_authorization', 'pg_monitor'],
  ['a custom setting', ['set "App".Region = \'eu\''], 'app.region', 'eu'],
  [
    'a name that is a value',
    ['select set_config($1, $2, false)', ['app.given', 'kept']],
    'app.given',
    'kept',
  ],
  ['a name that a function makes up', ['select made_up()'], 'app.deep', 'kept'],
  ['what a view has set', ['table entering'], 'app.nested', 'kept'],
  ['what a trigger has set', ['insert into logins values (1)'], 'app.nested', 'kept'],
  ['what a function named like a built-in one has set', ["select log('in'::text)"], 'app.nested', 'kept'],
  ['a DO block', ["do 'begin perform inner_set(); end'"], 'app.nested', 'kept'],
])('keeps %s', async (_, [text, values], name, expected) => {
  const pool = setUpBy(text, values);
  for (let run = 0; run < 3; run++) {
    expect(await value(pool, 'select current_setting($1)', [name])).toBe(expected);
    await borrow(pool, 'reset session authorization; reset role; reset all');
  }
  expect(pool.stats().created).toBe(1);
});

it('keeps what a function that also writes has set, without running it again', async () => {
  const pool = setUpBy('select visit()');
  await borrow(pool, "set app.nested = 'mine'");
  expect(await value(pool, "select current_setting('app.nested')")).toBe('kept');
  expect(await value(pool, 'select count(*)::int from visits')).toBe(1);
  expect(pool.stats().created).toBe(1);
});

it('replaces a changed connection, and only that, if set-up can neither be read nor replayed', async () => {
  const pool = setUpBy('select visit_made_up()');
  const read = () => value(pool, "select current_setting('app.deep')");
  expect([await read(), await read(), pool.stats().created]).toEqual(['kept', 'kept', 1]);
  await borrow(pool, "set app.deep = 'mine'");
  expect([await read(), pool.stats().created]).toEqual(['kept', 2]);
});

it("keeps its temporary tables, locks, cursors and statements, and removes a borrower's", async () => {
  const pool = setUpBy(`create temp table filled as select 1 as n; create temp table scratch (id serial);
    select pg_advisory_lock(1); declare ours cursor with hold for select 1; prepare ours as select 1`);
  const state = async () =>
    (
      await pool.query(`select (select count(*)::int from filled) as filled,
        (select count(*)::int from scratch) as scratch, to_regclass('theirs') as theirs,
        array(select objid::int from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()) as locks,
        array(select name from pg_cursors where is_holdable) as cursors,
        array(select name from pg_prepared_statements where from_sql) as statements`)
    ).rows;
  const expected = [
    { filled: 1, scratch: 0, theirs: null, locks: [1], cursors: ['ours'], statements: ['ours'] },
  ];
  expect(await state()).toEqual(expected);
  await borrow(
    pool,
    `create temp table theirs (id serial primary key); insert into scratch default values;
    create function pg_temp.f() returns int return 1;
    select pg_advisory_lock(-2), pg_advisory_lock(-2), pg_advisory_lock_shared(-3, 4);
    declare theirs cursor with hold for select 1; prepare theirs as select 1`,
  );
  expect([await state(), pool.stats().created]).toEqual([expected, 1]);
  await borrow(pool, 'discard all');
  expect([await state(), pool.stats().created]).toEqual([expected, 2]);
});

it('misses no notification on its channels', async () => {
  const heard = [];
  const pool = open(url, { max: 1, onConnect: (session) => session.query('listen "Our news"') });
  const sender = open(url);
  await pool.ready();
  const watch = await pool.acquire();
  // The physical client outlives the lease.
  watch.connection[BORROWED].connection.client.on('notification', ({ payload }) => heard.push(payload));
  watch.release();
  const sent = Array.from({ length: 200 }, (_, n) => String(n));
  const send = async () => {
    for (const payload of sent) await sender.query("select pg_notify('Our news', $1)", [payload]);
  };
  const work = async () => {
    for (const _ of sent) await borrow(pool, `listen other_${_}`);
  };
  await Promise.all([send(), work()]);
  await expect.poll(() => heard).toEqual(sent);
  expect(await value(pool, 'select array(select pg_listening_channels())')).toEqual(['Our news']);
});
