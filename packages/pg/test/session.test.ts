import { adminQuery, sharedDatabase } from '@pool/testbed';
import { Readable } from 'node:stream';
import { text as readText } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { setImmediate, setTimeout } from 'node:timers/promises';
import pg from 'pg';
import copyStreams from 'pg-copy-streams';
import Cursor from 'pg-cursor';
import QueryStream from 'pg-query-stream';
import { beforeAll, describe, expect, it } from 'vitest';
import { BORROWED } from '../src/handle.js';
import { open, value, warm, withParameters } from './setup.js';
import { tap } from './tap.js';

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
    const stock = new pg.Pool({ connectionString: url, ...option });
    // Older versions of pg fail every statement with values in binary mode.
    const numbers = (from) =>
      Promise.all(
        Array.from({ length: 100 }, (_, n) => value(from, 'select $1::int', [n]).catch(({ code }) => code)),
      );
    const expected = await numbers(stock).finally(() => stock.end());
    for (let round = 0; round < 3; round++) expect(await numbers(pool)).toEqual(expected);
    await pool.use((lease) => lease.query("select set_config('app.x', '1', false)"));
    const read = "select coalesce(current_setting('app.x', true), '') as x";
    expect(String(await value(pool, read))).toBe('');
    expect((await pool.query(read, [], { settings: { 'app.x': 2 } })).rows).toEqual([{ x: '2' }]);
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

  it('is reset after a trigger that another client has just made', async () => {
    await adminQuery(url, 'create table late (n int)');
    const pool = open(url, { max: 1 });
    await warm(pool, 'insert into late values ($1)', [1]);
    await adminQuery(url, trigger('late'));
    await pool.query('insert into late values ($1)', [1]);
    expect(await value(pool, TENANT)).toBe('');
  });

  it.each([
    ['a statement', (client) => client.query(`${TENANT} as t`)],
    ['a named query', (client) => client.query({ name: 'tenant', text: `${TENANT} as t` })],
    ['a text of several', async (client) => (await client.query(`select 1; ${TENANT} as t`))[1]],
    ['a cursor', async (client) => ({ rows: await client.query(new Cursor(`${TENANT} as t`)).read(5) })],
    [
      'COPY',
      async (client) => {
        const copied = await readText(client.query(copyStreams.to(`copy (${TENANT}) to stdout`)));
        return { rows: [{ t: copied.trim() }] };
      },
    ],
  ])('is reset ahead of %s, however soon that comes', async (_, read) => {
    const pool = open(url, { max: 1 });
    for (const pause of [() => {}, setImmediate, () => setTimeout(20)]) {
      await pool.use((lease) => lease.query('select enter()'));
      await pause();
      expect((await pool.use(({ connection }) => read(connection))).rows).toEqual([{ t: '' }]);
    }
    expect(pool.stats().created).toBe(1);
  });

  it('stays reset when the statement behind the reset fails', async () => {
    const pool = open(url, { max: 1 });
    await pool.use((lease) => lease.query('select enter()'));
    await pool.use(async (lease) => {
      await expect(lease.query('select 1 / $1::int', [0])).rejects.toMatchObject({ code: '22012' });
      expect(await value(lease, TENANT)).toBe('');
    });
  });

  it('rejects a query on the pool whose function took a session lock', async () => {
    await adminQuery(url, 'create function elect() returns bool return pg_try_advisory_lock(5)');
    await expect(open(url).query('select elect()')).rejects.toMatchObject({ code: 'POOL_SESSION_STATEMENT' });
  });
});

describe('a reset', () => {
  it('costs no round trip, after a query, a lease or a transaction', async () => {
    const wire = await tap(url);
    const pool = open(wire.url, { max: 1, onConnect: (session) => session.query("set app.region = 'eu'") });
    await pool.query('select 1');
    wire.clear();
    await pool.query('select 2');
    await pool.use((lease) => lease.query("set work_mem = '9MB'"));
    await pool.transaction((tx) => tx.query('select 3'));
    expect(wire.roundTrips).toBe(4);
  });

  it('goes by itself when nobody borrows next', async () => {
    const pool = open(url, { max: 1 });
    await pool.use((lease) => lease.query('select pg_advisory_lock(9)'));
    const locks = "select from pg_locks where locktype = 'advisory' and objid = 9";
    await expect.poll(() => adminQuery(url, locks)).toEqual([]);
  });

  it('lets the next statement be one that takes no transaction', async () => {
    const pool = open(url, { max: 1 });
    for (const text of [
      'create table swept (n int)',
      'create index concurrently on swept (n)',
      'vacuum swept',
    ])
      await pool.use((lease) => lease.query(text));
    expect(pool.stats().created).toBe(1);
  });

  it('discards the plans inside functions once a new function may hide one that they call', async () => {
    const define = (head, result) =>
      `create function ${head} returns text language plpgsql as $$ begin return ${result}; end $$`;
    await adminQuery(url, `${define('rate(int8)', "'old'")}; ${define('price()', 'rate(1)')}`);
    const pool = open(url, { max: 1 });
    await warm(pool, 'select price()');
    await adminQuery(url, define('rate(int4)', "'new'"));
    expect(await pool.transaction((tx) => value(tx, 'select price()'))).toBe('new');
    expect(pool.stats().created).toBe(1);
  });

  it('needs no right to read the catalogue', async () => {
    const own = await sharedDatabase('postgres');
    await adminQuery(
      own,
      'create function one() returns int return 1; revoke select on all tables in schema pg_catalog from public',
    );
    const pool = open(withParameters(own, { options: '-c role=pg_signal_backend' }), { max: 1 });
    for (const text of ['select one()', 'select abs($1::int)'])
      await warm(pool, text, text.includes('$') ? [1] : []);
    await pool.use((lease) => lease.query("set app.x = 'mine'"));
    expect(await value(pool, 'show app.x')).toBe('');
    expect([await value(pool, 'select one()'), pool.stats().created]).toEqual([1, 1]);
  });

  it('follows a statement on the physical client between borrows', async () => {
    const pool = open(url, { max: 1 });
    const client = await pool.use(({ connection }) => connection[BORROWED].connection.client);
    await pool.use((lease) => lease.query('select 1'));
    await client.query("set work_mem = '9MB'");
    expect(await value(pool, 'show work_mem')).not.toBe('9MB');
  });

  it('survives a function that deallocates its statements', async () => {
    await adminQuery(
      url,
      "create function wipe() returns void language plpgsql as 'begin deallocate all; end'",
    );
    const pool = open(url, { max: 1 });
    const named = ({ connection }) =>
      connection.query({ name: 'after', text: 'select $1::int n', values: [1] });
    await warm(pool, 'select $1::int', [1]);
    await pool.use((lease) => lease.query('select wipe()'));
    expect((await pool.use(named)).rows).toEqual([{ n: 1 }]);
    expect(await value(pool, 'select $1::int', [2])).toBe(2);
    expect(pool.stats().created).toBe(1);
  });
});

describe('the last generated id', () => {
  const READERS = `create view last_id as select lastval();
    create function last_id() returns int8 return lastval();
    create function place() returns int language sql as 'insert into orders default values returning id'`;
  const UNDEFINED = { code: '55000' };

  it('reaches no later borrower, even through a view', async () => {
    const own = await sharedDatabase('postgres');
    await adminQuery(own, `create table orders (id serial); ${READERS}`);
    const pool = open(own, { max: 1 });
    await pool.query('insert into orders default values');
    await expect(pool.query('table last_id')).rejects.toMatchObject(UNDEFINED);
  });

  it('wastes no numbers of a cached sequence that the pool has just made', async () => {
    const pool = open(await sharedDatabase('postgres'), { max: 1 });
    await pool.query('select 1');
    await pool.query('create table orders (id int generated always as identity (cache 100))');
    await warm(pool, 'insert into orders default values');
    expect(await value(pool, 'select max(id) from orders')).toBe(12);
  });

  it('wastes one block at most for a function that reads no id, however often it is called', async () => {
    const own = await sharedDatabase('postgres');
    await adminQuery(
      own,
      'create table orders (id int generated always as identity (cache 100)); create function one() returns int return 1',
    );
    const pool = open(own, { max: 1 });
    for (let run = 0; run < 20; run++) {
      await pool.query('insert into orders default values');
      await pool.query(`select one() + ${run}`);
    }
    expect(await value(pool, 'select max(id) from orders')).toBe(119);
  });

  it('is hidden without wasting cached numbers', async () => {
    const own = await sharedDatabase('postgres');
    await adminQuery(
      own,
      `create table orders (id int generated always as identity (cache 100)); ${READERS}`,
    );
    const pool = open(own, { max: 1 });
    for (let run = 0; run < 10; run++) await pool.query('select place()');
    for (let run = 0; run < 10; run++) await pool.query('insert into orders default values');
    await pool.use(async (lease) => {
      await lease.query('insert into orders default values');
      expect(await value(lease, 'select lastval()::int')).toBeLessThan(130);
    });
    for (let run = 0; run < 3; run++) {
      await expect(pool.query('select last_id()')).rejects.toMatchObject(UNDEFINED);
      await pool.query('insert into orders default values');
    }
    await expect(pool.use((lease) => lease.query('select lastval()'))).rejects.toMatchObject(UNDEFINED);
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
