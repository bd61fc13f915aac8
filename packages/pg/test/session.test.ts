import { adminQuery, sharedDatabase } from '@pool/testbed';
import { Readable } from 'node:stream';
import { text as readText } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import pg from 'pg';
import copyStreams from 'pg-copy-streams';
import Cursor from 'pg-cursor';
import QueryStream from 'pg-query-stream';
import { beforeAll, describe, expect, it } from 'vitest';
import { open, value, withParameters } from './setup.js';

let url;
beforeAll(async () => {
  url = await sharedDatabase('postgres');
});

it("keeps pg's named queries working across resets and DISCARD ALL", async () => {
  const pool = open(url, { max: 1, sessionReset: 'always' });
  const named = () => pool.use(({ connection }) => connection.query({ name: 'one', text: 'select 1 as n' }));
  await named();
  expect((await named()).rows).toEqual([{ n: 1 }]);
  await pool.query('discard all');
  expect((await named()).rows).toEqual([{ n: 1 }]);
  expect(pool.stats().created).toBe(1);
});

it("drops a borrower's PREPARE, even one made inside a function", async () => {
  await adminQuery(
    url,
    "create function prep(n int) returns void language plpgsql as 'begin execute ''prepare mine as select 1''; end'",
  );
  const pool = open(url, { max: 1 });
  for (let run = 0; run < 2; run++) await pool.query('select prep($1)', [1]);
  await expect(pool.query('execute mine')).rejects.toMatchObject({ code: '26000' });
});

it('returns to the role and settings of the login', async () => {
  const options = '-c role=pg_monitor -c work_mem=7MB';
  const pool = open(withParameters(url, { options }), { max: 1 });
  await pool.use((lease) => lease.query("set role none; set work_mem = '1MB'"));
  const { rows } = await pool.query("select current_user as role, current_setting('work_mem') as mem");
  expect(rows).toEqual([{ role: 'pg_monitor', mem: '7MB' }]);
});

it('resets when the server reports a change that the text did not show, but not for those of onConnect', async () => {
  const pool = open(url, { max: 1, onConnect: (session) => session.query("set timezone = 'Europe/Oslo'") });
  await pool.query('select 1');
  expect(pool.stats().resets).toBe(0);
  await adminQuery(url, "create view sly as select set_config('TimeZone', 'Asia/Tokyo', false)");
  await pool.query('select * from sly');
  expect(await value(pool, "select current_setting('TimeZone')")).toBe('Europe/Oslo');
  expect(pool.stats().resets).toBe(1);
});

it("undoes a borrower's type parser", async () => {
  const pool = open(url, { max: 1 });
  await pool.use(async (lease) => {
    lease.connection.setTypeParser(23, () => 'mine');
    expect(await value(lease, 'select 1')).toBe('mine');
  });
  expect(await value(pool, 'select 1')).toBe(1);
});

it('runs cursors, streams and COPY to their end without losing the connection', async () => {
  await adminQuery(url, 'create table copied (n int)');
  const pool = open(url, { max: 1 });
  for (let run = 0; run < 20; run++) {
    await pool.use(({ connection }) =>
      pipeline(Readable.from(['1\n']), connection.query(copyStreams.from('copy copied from stdin'))),
    );
    const copy = await pool.use(({ connection }) =>
      readText(connection.query(copyStreams.to('copy copied to stdout'))),
    );
    const read = await pool.use(({ connection }) =>
      connection.query(new Cursor('select n from copied')).read(100),
    );
    const streamed = await pool.use(({ connection }) =>
      connection.query(new QueryStream('select n from copied')).toArray(),
    );
    expect([copy.length / 2, read.length, streamed.length]).toEqual([run + 1, run + 1, run + 1]);
  }
  expect(pool.stats().created).toBe(1);
});

it('closes a connection that comes back with an open cursor, and refuses new ones', async () => {
  const pool = open(url, { max: 1 });
  const lease = await pool.acquire();
  const { connection } = lease;
  const cursor = connection.query(new Cursor('select generate_series(1, 100)'));
  await cursor.read(1);
  lease.release();
  expect(await value(pool, 'select 1')).toBe(1);
  expect(pool.stats().created).toBe(2);
  await expect(cursor.read(1)).rejects.toThrow();
  await expect(connection.query(new Cursor('select 1')).read(1)).rejects.toMatchObject({
    code: 'POOL_LEASE_RELEASED',
  });
});

it('does not count a wrong number of values or a refused COPY as a lost connection', async () => {
  await adminQuery(url, 'create table unfed (n int)');
  const pool = open(url, { max: 1 });
  await expect(pool.query('select $1::int', [1, 2])).rejects.toMatchObject({ code: '08P01' });
  await expect(pool.query('copy unfed from stdin')).rejects.toThrow(/No source stream/);
  expect(await value(pool, 'select 1')).toBe(1);
  expect(pool.stats().created).toBe(1);
});

it.each([{ pipeline: true }, { query_timeout: 5000 }, { binary: true }])(
  'honours the pg option %o',
  async (option) => {
    const pool = open({ connectionString: url, ...option }, { max: 2 });
    const numbers = Array.from({ length: 100 }, (_, n) => n);
    for (let round = 0; round < 3; round++) {
      expect(await Promise.all(numbers.map((n) => value(pool, 'select $1::int', [n])))).toEqual(numbers);
    }
    await pool.query("select set_config('app.x', $1, false)", ['1']);
    expect(pool.stats().evicted).toBe(0);
  },
);

it('keeps a column named __proto__ as a column', async () => {
  const { rows } = await open(url).query(`select $1::json as "__proto__"`, ['{"admin":true}']);
  expect(Object.keys(rows[0])).toEqual(['__proto__']);
  expect(rows[0].admin).toBeUndefined();
});

describe('code that a plain statement runs unseen', () => {
  const TENANT = "select coalesce(current_setting('app.tenant', true), '')";
  const trigger = (table) =>
    `create trigger stamp before insert or delete on ${table} for each row execute function stamp()`;
  beforeAll(() =>
    adminQuery(
      url,
      `create function enter() returns text language sql as $$ select set_config('app.tenant', 'a', false) $$;
       create function stamp() returns trigger language plpgsql as $$ begin perform enter(); return coalesce(new, old); end $$`,
    ),
  );

  it.each([
    ['a view', "create view direct as select set_config('app.tenant', 'a', false)", 'select * from direct'],
    [
      'a view on a view',
      'create view lower as select enter(); create view "Upper View" as table lower',
      'select * from "Upper View"',
    ],
    ['a trigger', `create table stamped (n int); ${trigger('stamped')}`, 'insert into stamped values (1)'],
    ['a default', 'create table filled (n int, t text default enter())', 'insert into filled (n) values (1)'],
    [
      'a cascade',
      `create table parent (n int primary key); create table child (n int references parent on delete cascade);
       insert into parent values (1); insert into child values (1); ${trigger('child')}`,
      'delete from parent',
    ],
  ])('is reset after %s', async (_, schema, statement) => {
    await adminQuery(url, schema);
    const pool = open(url, { max: 1 });
    await pool.use(async (lease) => {
      await lease.query(statement);
      expect(await value(lease, TENANT)).toBe('a');
    });
    expect(await value(pool, TENANT)).toBe('');
  });

  it('is known as soon as the pool itself has made it, and costs reads of a table with a trigger nothing', async () => {
    const pool = open(url, { max: 1 });
    await pool.query('create table late (n int)');
    await pool.query('insert into late values (1)');
    await pool.query(trigger('late'));
    await pool.query('insert into late values (1)');
    expect(await value(pool, TENANT)).toBe('');
    const { resets } = pool.stats();
    await pool.query('select * from late');
    await pool.query('select 1');
    expect(pool.stats().resets).toBe(resets);
  });
});

it('reads the same values as pg, whatever their size and alphabet', async () => {
  const texts = [
    null,
    '',
    'a',
    'é',
    '\u{1F600}',
    'x'.repeat(127),
    'x'.repeat(128),
    'é'.repeat(130),
    'y'.repeat(300),
    'z'.repeat(70_000),
  ];
  const pool = open(url, { max: 1 });
  for (const first of texts) {
    const { rows } = await pool.query(
      'select $1::text as first, other, 7 as n from unnest($2::text[]) other',
      [first, texts],
    );
    expect(rows).toEqual(texts.map((other) => ({ first, other, n: 7 })));
  }
  await expect(pool.query('selec')).rejects.toBeInstanceOf(pg.DatabaseError);
});
