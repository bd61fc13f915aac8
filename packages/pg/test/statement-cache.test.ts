import { adminQuery, sharedDatabase } from '@pool/testbed';
import pg from 'pg';
import { beforeAll, describe, expect, it } from 'vitest';
import { isPrepared, open, value, warm } from './setup.js';

let url;
const admin = (text) => adminQuery(url, text);
beforeAll(async () => {
  url = await sharedDatabase('postgres');
  await admin(`create table items (id int primary key, name text);
    insert into items select n, 'item ' || n from generate_series(1, 20000) n; analyze items;
    create table tiny (id int primary key, name text); insert into tiny values (1, ''); analyze tiny;
    create function sign(text, text) returns text return $1`);
});

const inTransactionAfter =
  (setTenant) =>
  (pool, tenant, ...read) =>
    pool.transaction(async (tx) => {
      await tx.query(setTenant(tenant));
      return tx.query(...read);
    });

describe('which statements are prepared', () => {
  it.each([
    ['select name from items where id = $1', [7], true],
    ['select name from items where id between $1 and $2', [7, 20], true],
    ['update items set name = name where id = $1', [7], true],
    ['select count(*) from items', undefined, false],
    ['select count(*) from items where id = any($1) and id <> all($2)', [[1], [2]], false],
    ['select name from tiny where id = $1', [1], false],
    ['select sign(name, $1) from items where id = 1', ['a'], false],
    ['select id from items where name = $1 order by id limit 1', ['item 1'], false],
    ["select 'now'::timestamptz", undefined, false],
  ])('%s', async (text, values, expected) => {
    const pool = open(url, { max: 1 });
    await warm(pool, text, values);
    expect(await isPrepared(pool, text)).toBe(expected);
  });

  it('prepares nothing when switched off', async () => {
    const pool = open(url, { max: 1, statementCache: false });
    await warm(pool, 'select name from items where id = $1', [1]);
    expect(await value(pool, 'select count(*)::int from pg_prepared_statements')).toBe(0);
  });

  it('leaves a query on skewed data to be planned for its values', async () => {
    await admin(`create table events (id serial primary key, tenant int);
      insert into events (tenant) select case when n % 2 = 0 then 0 else n end from generate_series(1, 40000) n;
      create index on events (tenant); analyze events`);
    const pool = open(url, { max: 1 });
    const text = 'select id from events where tenant = $1 order by id limit 5';
    await warm(pool, text, (run) => [2 * run + 1]);
    expect(await isPrepared(pool, text)).toBe(false);
  });

  it('stays bounded, and closes what it evicts', async () => {
    const pool = open(url, { max: 1 });
    for (let n = 0; n < 450; n++) await warm(pool, `select $1::int + ${n}`, [1], 14);
    expect(
      await value(pool, "select count(*)::int from pg_prepared_statements where statement like '%::int + %'"),
    ).toBeLessThanOrEqual(200);
    expect(await isPrepared(pool, 'select $1::int + 0')).toBe(false);
  });
});

describe('a prepared statement gives what a plain one would', () => {
  it('after a column is added, also inside a transaction', async () => {
    await admin('create table growing (id int primary key); insert into growing values (1)');
    const pool = open(url, { max: 1 });
    const text = 'select * from growing where id = $1';
    await warm(pool, text, [1]);
    expect(await isPrepared(pool, text)).toBe(true);
    await admin('alter table growing add a int default 5');
    expect((await pool.transaction((tx) => tx.query(text, [1]))).rows).toEqual([{ id: 1, a: 5 }]);
    expect((await pool.query(text, [1])).rows).toEqual([{ id: 1, a: 5 }]);
  });

  it('after the type of a column that it writes has changed', async () => {
    await admin('create table codes (code int)');
    const pool = open(url, { max: 1 });
    const text = 'insert into codes values ($1)';
    await warm(pool, text, ['1']);
    expect(await isPrepared(pool, text)).toBe(true);
    await admin('delete from codes; alter table codes alter code type text');
    await pool.query(text, ['007']);
    expect(await admin('select code from codes')).toEqual([{ code: '007' }]);
  });

  it('after the type of a column that it filters on has changed', async () => {
    await admin("create table days (day date primary key); insert into days values ('2020-01-01')");
    const pool = open(url, { max: 1 });
    const text = 'select count(*)::int from days where day = $1';
    await warm(pool, text, ['2020-01-01 12:00']);
    expect(await isPrepared(pool, text)).toBe(true);
    await admin('alter table days alter day type timestamp');
    expect(await value(pool, text, ['2020-01-01 12:00'])).toBe(0);
  });

  it('under another search_path', async () => {
    await admin(
      "create schema other; create table other.items (id text, name int); insert into other.items values ('07', 1)",
    );
    const pool = open(url, { max: 1 });
    const text = 'select name from items where id = $1';
    await warm(pool, text, [7]);
    await pool.use(async (lease) => {
      await lease.query('set search_path = other');
      expect(await value(lease, text, ['07'])).toBe(1);
    });
    expect(await value(pool, text, [7])).toBe('item 7');
  });

  it.each(['discard all', 'deallocate all', "do 'begin execute ''deallocate all''; end'"])(
    'after %s',
    async (wipe) => {
      const pool = open(url, { max: 1 });
      const text = 'select name from items where id = $1';
      await warm(pool, text, [7]);
      await pool.use((lease) => lease.query(wipe));
      expect(await value(pool, text, [8])).toBe('item 8');
      expect(pool.stats().evicted).toBe(0);
    },
  );

  it('with a type parser that is set later', async () => {
    const types = new pg.TypeOverrides();
    const pool = open({ connectionString: url, types }, { max: 1 });
    await warm(pool, 'select $1::int8', [5]);
    types.setTypeParser(20, BigInt);
    expect(await value(pool, 'select $1::int8', [5])).toBe(5n);
  });

  it('when a value is bad or cannot be serialised', async () => {
    const pool = open(url, { max: 1 });
    const text = 'select name from items where id = $1';
    await warm(pool, text, [7]);
    await expect(pool.query(text, ['seven'])).rejects.toMatchObject({ code: '22P02' });
    await expect(pool.query(text, [{ big: 1n }])).rejects.toThrow(/BigInt/);
    await expect(pool.query(text, new Array(70_000).fill(1))).rejects.toThrow(/at most 65535/);
    expect(await value(pool, text, [7])).toBe('item 7');
    expect(pool.stats().evicted).toBe(0);
  });

  it('keeps its place among the queries behind it when it has to be sent again', async () => {
    await admin('create table ordered (id int primary key); insert into ordered values (1)');
    const pool = open(url, { max: 1 });
    const text = 'select * from ordered where id = $1';
    await warm(pool, text, [1]);
    await admin('alter table ordered add a int');
    const [read] = await pool.use(({ connection }) =>
      Promise.all([connection.query(text, [1]), connection.query('delete from ordered')]),
    );
    expect(read.rows).toEqual([{ id: 1, a: null }]);
  });

  it('keeps the set-up for a second try', async () => {
    await admin(
      'create schema tenant; create table tenant.visits (id int); create function tenant.one() returns int return 1',
    );
    const pool = open(url, { max: 1, onConnect: (session) => session.query('set search_path = tenant') });
    const text = 'insert into visits values ($1 * one())';
    await warm(pool, text, [1]);
    await admin('truncate tenant.visits; alter table tenant.visits add a int');
    await pool.query(text, [2]);
    expect(await admin('select id from tenant.visits')).toEqual([{ id: 2 }]);
  });

  it.each([
    [
      'a function has other argument types',
      'create function echo(date) returns text return $1::text',
      'drop function echo; create function echo(timestamp) returns text return $1::text',
      ['select echo($1)', ['2020-01-01 12:34']],
      '2020-01-01 12:34:00',
    ],
    [
      'a table earlier on the search path hides its own',
      'create schema first; create table hidden as select 1 as n',
      'create table first.hidden as select 2 as n',
      ['select n from hidden'],
      2,
    ],
    [
      'an enum label was given to another value',
      "create type mood as enum ('a'); create table first.moods (m mood); insert into first.moods values ('a')",
      "alter type mood rename value 'a' to 'old'; alter type mood add value 'a'",
      ["select count(*)::int from moods where m = 'a'"],
      0,
    ],
  ])('after %s', async (_, before, change, [text, values], expected) => {
    await admin(before);
    const pool = open({ connectionString: url, options: '-c search_path=first,public' }, { max: 1 });
    await warm(pool, text, values);
    await admin(change);
    expect(await value(pool, text, values)).toBe(expected);
  });

  it('is not sent once its caller has given up during the vetting', async () => {
    await admin('create table locked (n int)');
    const [pool, other] = [open(url, { max: 1 }), open(url)];
    const text = 'insert into locked values ($1)';
    await warm(pool, text, [0], 4);
    await other.transaction(async (tx) => {
      await tx.query('lock table locked');
      await expect(pool.query(text, [1], { timeoutMs: 20 })).rejects.toMatchObject({
        code: 'POOL_QUERY_TIMEOUT',
      });
      await pool.query('select 1');
    });
    expect(await admin('select n from locked where n = 1')).toEqual([]);
  });

  it('is reset after a second try too', async () => {
    await admin(`create table tenants (id int);
      create function enter() returns trigger language plpgsql
        as $$ begin perform set_config('app.tenant', 'b', false); return new; end $$;
      create trigger enter before insert on tenants for each row execute function enter()`);
    const pool = open(url, { max: 1 });
    const text = 'insert into tenants values ($1) returning *';
    await warm(pool, text, [1]);
    expect(await isPrepared(pool, text)).toBe(true);
    await admin('alter table tenants add b int');
    expect((await pool.query(text, [1])).rows).toEqual([{ id: 1, b: null }]);
    expect(await value(pool, "select current_setting('app.tenant', true)")).toBe('');
  });

  it('after the type of a key that it does not return has changed', async () => {
    await admin('create table reals (id int primary key, n int); insert into reals values (16777217, 1)');
    const pool = open(url, { max: 1 });
    const texts = ['select n from reals where id = $1', 'select id, n from reals where id = $1'];
    for (const text of texts) await warm(pool, text, [16777217]);
    for (const text of texts) expect(await isPrepared(pool, text)).toBe(true);
    await admin('alter table reals alter id type real');
    for (const text of texts) expect((await pool.query(text, [16777217])).rowCount).toBe(1);
  });

  it('in the middle of a transaction, which keeps its earlier writes and takes one id', async () => {
    await admin('create table ledger (id int); create table late (id int)');
    const pool = open(url, { max: 1 });
    const [first, second] = ['insert into ledger values ($1)', 'insert into late values ($1)'];
    for (const text of [first, second]) await warm(pool, text, [0]);
    await pool.transaction(async (tx) => {
      await tx.query(first, [1]);
      await tx.query(first, [2]);
      await admin('alter table late alter id type text');
      await tx.query(second, ['007']);
    });
    expect(await isPrepared(pool, first)).toBe(true);
    expect(await admin('select count(distinct xmin::text)::int from ledger where id > 0')).toEqual([
      { count: 1 },
    ]);
    expect(await admin("select id from late where id <> '0'")).toEqual([{ id: '007' }]);
  });

  it('under a policy whose function is wrongly declared immutable', async () => {
    await admin(`create function tenant() returns text immutable language plpgsql
        as $$ begin return current_setting('app.tenant', true); end $$;
      create table notes (id int primary key, tenant text); insert into notes values (1, 'a');
      alter table notes enable row level security; create policy own on notes using (tenant = tenant());
      grant select on notes to pg_monitor`);
    const pool = open(url, { max: 1 });
    const read = (tenant) =>
      pool.query('select * from notes where id = $1', [1], {
        settings: { role: 'pg_monitor', 'app.tenant': tenant },
      });
    for (let run = 0; run < 20; run++) expect((await read('a')).rowCount).toBe(1);
    expect((await read('b')).rowCount).toBe(0);
  });

  it.each([
    ['settings', (pool, tenant, ...read) => pool.query(...read, { settings: { 'app.tenant': tenant } })],
    ['set_config', inTransactionAfter((tenant) => `select set_config('app.tenant', '${tenant}', true)`)],
    ['set_local', inTransactionAfter((tenant) => `set local app.tenant = '${tenant}'`)],
    ['set', inTransactionAfter((tenant) => `set app.tenant = '${tenant}'`)],
  ])('under such a policy that another client adds later, with the tenant by %s', async (way, readAs) => {
    const table = `memos_${way}`;
    await admin(`create table ${table} (id int primary key, tenant text); insert into ${table} values (1, 'a');
      create or replace function owner() returns text immutable language plpgsql
        as $$ begin return current_setting('app.tenant', true); end $$; grant select on ${table} to pg_monitor`);
    const pool = open(url, { max: 1, onConnect: (session) => session.query('set role pg_monitor') });
    const text = `select * from ${table} where id = $1`;
    await warm(pool, text, [1]);
    expect(await isPrepared(pool, text)).toBe(true);
    await admin(`alter table ${table} enable row level security;
      create policy own on ${table} using (tenant = owner())`);
    for (let run = 0; run < 20; run++) expect((await readAs(pool, 'a', text, [1])).rowCount).toBe(1);
    expect((await readAs(pool, 'b', text, [1])).rowCount).toBe(0);
  });

  it('with the values as they were at the call', async () => {
    const pool = open(url, { max: 1 });
    await pool.use(async ({ connection }) => {
      for (let n = 0; n < 12; n++) {
        const [document, bytes] = [{ n }, Buffer.from([n])];
        const result = connection.query('select $1::jsonb as document, $2::bytea as bytes', [
          document,
          bytes,
        ]);
        document.n = bytes[0] = 99;
        expect((await result).rows).toEqual([{ document: { n }, bytes: Buffer.from([n]) }]);
      }
    });
  });
});
