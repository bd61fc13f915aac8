import { adminQuery, sharedDatabase } from '@pool/testbed';
import { beforeAll, describe, expect, test } from 'vitest';
import { first, openPool, untilBatched } from './support.js';

const SCHEMA = [
  'create function by_set() returns int deterministic begin set @tenant = 7; return 1; end',
  'create function by_walrus() returns int deterministic return (@tenant := 7)',
  "create function by_zone() returns int deterministic begin set time_zone = '+05:00'; return 1; end",
  'create function tenant() returns int deterministic return @tenant',
  'create view setting as select by_set() as n',
  'create view assigning as select by_walrus() as n',
  'create view zoning as select by_zone() as n',
  'create view looking as select tenant() as v',
  'create table failing (id int primary key)',
  'insert into failing values (1)',
  'create trigger t1 before insert on failing for each row set @tenant = 7',
  'create table selecting (id int)',
  'create trigger t2 before insert on selecting for each row select 7 into @tenant',
  'create table locking (id int)',
  'create trigger t3 before insert on locking for each row set new.id = get_lock(database(), 0)',
  'create table serial (id int auto_increment primary key)',
  'create table audit (id int)',
  'create procedure name_site() set @site = 5',
  'create procedure log_and_name() begin insert into audit values (1); set @site = 5; end',
];
let url;
let appUrl;

beforeAll(async () => {
  url = await sharedDatabase('mysql');
  for (const text of SCHEMA) await adminQuery(url, text);
  const database = new URL(url).pathname.slice(1);
  const user = database.slice(-30);
  await adminQuery(url, `create user '${user}' identified by 'app'`);
  await adminQuery(url, `grant all on \`${database}\`.* to '${user}'`);
  appUrl = Object.assign(new URL(url), { username: user, password: 'app' }).href;
});

/** A session that holds a prepared statement is swept, and any other is reset. */
async function poolThat(holdsStatements, options = {}) {
  const pool = openPool(url, options);
  if (holdsStatements) for (let n = 0; n < 3; n++) await pool.query('select ? as n', [n]);
  return pool;
}

describe.each([false, true])('where the session holds prepared statements: %s', (holdsStatements) => {
  test.each([
    ['select * from setting', 'select * from looking', null],
    ['select * from assigning', 'select @tenant as v', null],
    ['select * from assigning', 'select * from looking', null],
    ['insert into selecting values (1)', 'select * from looking', null],
    ['select * from assigning', 'select tenant() as v', null],
    ['select by_walrus()', 'select * from looking', null],
    ['select * from zoning', 'select @@time_zone = @@global.time_zone as v', 1],
    ['insert into failing values (1)', 'select * from looking', null],
    ['insert into selecting values (1)', 'select @tenant as v', null],
    ['insert into locking values (1)', 'select is_used_lock(database()) as v', null],
    ['insert into serial values ()', 'select last_insert_id() as v', 0],
    ['select 1 union select 2 union select 3', 'select found_rows() > 1 as v', 0],
  ])('after %s, the next borrower gets nothing from %s', async (change, look, clean) => {
    for (const borrow of [(pool) => pool.query(change), (pool) => pool.use((lease) => lease.query(change))]) {
      const pool = await poolThat(holdsStatements);
      await borrow(pool).catch((error) => expect(error.errno).toBe(1062));
      expect(await pool.use((lease) => first(lease, look))).toEqual({ v: clean });
      expect(pool.stats().created).toBe(1);
    }
  });

  test("a trigger's lock is free once its borrow is over", async () => {
    await (await poolThat(holdsStatements)).query('insert into locking values (1)');
    const take = 'select get_lock(database(), 5) as won, release_lock(database()) as freed';
    expect(await adminQuery(url, take)).toEqual([{ won: 1, freed: 1 }]);
  });

  test('a borrower sees what its own earlier statements left', async () => {
    await (
      await poolThat(holdsStatements)
    ).use(async (lease) => {
      const { insertId } = await lease.query('insert into serial values ()');
      await lease.query('select * from setting');
      expect(await first(lease, 'select last_insert_id() as id, @tenant as v')).toEqual({
        id: insertId,
        v: 7,
      });
    });
  });

  test('a member of a batch does not see what another set', async () => {
    const pool = await poolThat(holdsStatements);
    await untilBatched(pool, async (at) => {
      const row = await first(pool, at % 4 === 0 ? 'select n from setting' : 'select v from looking');
      expect(row).toEqual(at % 4 === 0 ? { n: 1 } : { v: null });
      if (holdsStatements) await pool.query('select ? as n', [at]);
    });
  });

  test('settings are variables, for their own call alone', async () => {
    const pool = await poolThat(holdsStatements);
    const odd = "é'\\ ?";
    expect((await pool.query('select @`app.name` as v', [], { settings: { 'app.name': odd } })).rows).toEqual(
      [{ v: odd }],
    );
    await untilBatched(pool, async (at) => {
      const tenant = at % 3 === 0 ? undefined : at;
      expect((await pool.query('select v from looking', [], { settings: { tenant } })).rows).toEqual([
        { v: tenant ?? null },
      ]);
    });
    await expect(pool.query('select 1', [], { settings: { 'a`b': 1 } })).rejects.toThrow(/user variable/);
  });
});

describe.each(['root', 'an ordinary login'])('a variable that no server reports, for %s', (login) => {
  const LOOK = 'select v from looking where 1 = ?';
  const open = (options = {}) => openPool(login === 'root' ? url : appUrl, options);
  const borrows = [
    (pool, text) => pool.query(text, [1]),
    (pool, text) => pool.use((lease) => lease.query(text, [1])),
    (pool, text) => pool.transaction((tx) => tx.query(text, [1])),
  ];
  let tables = 0;

  test.each([
    ['select 7 into @tenant', undefined, null],
    ['set new.id = (@tenant := 7)', undefined, null],
    ['select 7 into @tenant', 'set @tenant = 3', 3],
  ])('goes when a later trigger runs %s, with the set-up %s', async (action, setUp, v) => {
    for (const borrow of borrows) {
      const table = `late_${login.length}_${tables++}`;
      await adminQuery(url, `create table ${table} (id int)`);
      const pool = open(setUp && { onConnect: (session) => session.query(setUp) });
      const both = () => Promise.all([borrow(pool, `insert into ${table} values (?)`), borrow(pool, LOOK)]);
      // Enough for the sweep to be prepared, where the set-up has no variable.
      for (let n = 0; n < (setUp ? 5 : 40); n++) await both();
      await adminQuery(url, `create trigger ${table} before insert on ${table} for each row ${action}`);
      for (let n = 0; n < 3; n++) expect((await both())[1].rows).toEqual([{ v }]);
      expect(pool.stats().created).toBe(1);
    }
  });

  test('goes if an earlier setting had its name', async () => {
    const pool = open();
    await pool.query(LOOK, [1], { settings: { tenant: 1 } });
    for (let n = 0; n < 3; n++) {
      await pool.query('insert into selecting values (?)', [1]);
      expect(await first(pool, LOOK, [1])).toEqual({ v: null });
    }
  });

  test('goes where set-up cannot be restored', async () => {
    const pool = open({ onConnect: (session) => session.query('select get_lock(md5(rand()), 0)') });
    await pool.query('insert into selecting values (?)', [1]);
    expect(await first(pool, LOOK, [1])).toEqual({ v: null });
  });

  test('does not pass between the reads of a burst', async () => {
    const pool = open();
    await untilBatched(pool, async (at) => {
      const row = await first(pool, at % 2 === 0 ? 'select n from assigning' : 'select v from looking');
      expect(row).toEqual(at % 2 === 0 ? { n: 7 } : { v: null });
    });
    for (let n = 0; n < 10; n++) {
      const texts = Array.from({ length: 20 }, (_, at) =>
        at % 5 ? LOOK : 'select n from assigning where 1 = ?',
      );
      const rows = await Promise.all(texts.map((text) => first(pool, text, [1])));
      expect(rows).toEqual(texts.map((text) => (text === LOOK ? { v: null } : { n: 7 })));
    }
  });

  test('is not there for a late read, which is not refused', async () => {
    const pool = open();
    await pool.query('select n from assigning where 1 = ?', [1]);
    await pool.use(async (lease) => {
      await lease.query('select 1');
      expect(await first(lease, 'select @tenant as v')).toEqual({ v: null });
    });
  });
});

test("a batched view whose sleep is cut short does not give the server's stand-in value", async () => {
  await adminQuery(url, 'create table pause (id int primary key, seconds int)');
  await adminQuery(url, 'insert into pause values (1, 0), (2, 2)');
  await adminQuery(url, 'create view sleeping as select id, sleep(seconds) as slept from pause');
  const pool = await poolThat(true);
  const read = (id) => first(pool, 'select slept from sleeping where id = ?', [id]);
  await untilBatched(pool, () => read(1));
  const [, , slow, ...rest] = await Promise.allSettled([1, 1, 2, 1, 1, 1].map(read));
  expect([{ slept: 0 }, 'POOL_SESSION_STATEMENT']).toContainEqual(slow.value ?? slow.reason.code);
  expect(rest.map(({ value }) => value)).toEqual(Array(3).fill({ slept: 0 }));
  expect(await Promise.all([1, 1, 2, 1].map(read))).toEqual(Array(4).fill({ slept: 0 }));
});

test.each(['by_set', 'by_walrus'])(
  'if a view starts to call %s in a batch, no later member gives what it saw',
  async (name) => {
    await adminQuery(url, 'create or replace view turning as select 0 as v, 1 as n');
    const pool = await poolThat(true);
    const read = () => first(pool, 'select v, n from turning where n = ?', [1]);
    await untilBatched(pool, read);
    await adminQuery(url, `alter view turning as select coalesce(tenant(), 0) as v, sign(${name}()) as n`);
    const alone = await first(openPool(url), 'select v, n from turning where n = ?', [1]);
    for (const { value, reason } of await Promise.allSettled(Array.from({ length: 10 }, read)))
      expect([alone, 'POOL_SESSION_STATEMENT']).toContainEqual(value ?? reason.code);
    expect(await Promise.all(Array.from({ length: 10 }, read))).toEqual(Array(10).fill(alone));
  },
);

describe.each(['root', 'an ordinary login'])('set-up by %s', (login) => {
  async function afterChanges(setUp, look) {
    await adminQuery(url, 'delete from audit');
    const onConnect = async (session) => {
      for (const text of setUp) await session.query(text);
    };
    const pool = openPool(login === 'root' ? url : appUrl, { onConnect });
    const before = await first(pool, look);
    for (let n = 0; n < 3; n++)
      await pool.use((lease) => lease.query('set @site = 0, @other = 1, sql_safe_updates = 0'));
    expect(await first(pool, look)).toEqual(before);
    expect(await first(pool, 'select @other as v')).toEqual({ v: null });
    const [{ writes }] = await adminQuery(url, 'select count(*) as writes from audit');
    return { before, writes, created: pool.stats().created };
  }

  test('keeps its variables with their values and types, and writes once', async () => {
    const setUp = [
      "set @site = uuid(), @d = 1.50, @f = rand(), @b = x'ff00', @l = _latin1 x'e9', sql_safe_updates = 1",
      'insert into audit values (1)',
    ];
    const look = 'select @site, @d, @f, @b, @l, collation(@l), collation(@site), @@sql_safe_updates';
    expect(await afterChanges(setUp, look)).toMatchObject({ writes: 1, created: 1 });
  });

  test('keeps its temporary table, and writes once', async () => {
    const setUp = [
      'create temporary table mine (n int)',
      'insert into mine values (4)',
      'insert into audit values (1)',
    ];
    expect(await afterChanges(setUp, 'select sum(n) + 0e0 as n from mine')).toEqual({
      before: { n: 4 },
      writes: 1,
      created: 1,
    });
  });

  test('keeps what its procedure set', async () => {
    expect(await afterChanges(['call name_site()'], 'select @site as n')).toEqual({
      before: { n: 5 },
      writes: 0,
      created: 1,
    });
  });

  test('runs a procedure that also writes once for each connection', async () => {
    const { before, writes, created } = await afterChanges(['call log_and_name()'], 'select @site as n');
    expect([before, writes]).toEqual([{ n: 5 }, created]);
    if (login === 'root') expect(created).toBe(1);
  });
});
