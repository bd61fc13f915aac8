import { inspect } from 'node:util';
import { sql } from '@pool/core';
import { mysql2Driver } from '@pool/mysql2';
import { adminQuery, mysqlFlavor, sharedDatabase } from '@pool/testbed';
import { beforeAll, describe, expect, test } from 'vitest';
import { first, openPool, untilBatched, withParameters } from './support.js';

const TIMER = mysqlFlavor() === 'mysql' ? 'max_execution_time' : 'max_statement_time';
const variables = async (pool) => (await pool.query('show session variables')).rows;
let url;
let otherDatabase;

beforeAll(async () => {
  url = await sharedDatabase('mysql');
  const otherUrl = await sharedDatabase('mysql');
  otherDatabase = new URL(otherUrl).pathname.slice(1);
  for (const [target, name] of [
    [url, 'here'],
    [otherUrl, 'there'],
  ]) {
    await adminQuery(target, 'create table place (id int primary key, name text)');
    await adminQuery(target, `insert into place values (1, '${name}')`);
  }
});

describe('values', () => {
  test('keep every digit, in both protocols', async () => {
    const pool = openPool(url);
    await pool.query('create table exact (n bigint, u bigint unsigned, d decimal(40, 10))');
    const row = {
      n: '-9007199254740993',
      u: '18446744073709551615',
      d: '123456789012345678901234567890.0123456789',
    };
    await pool.query('insert into exact values (?, ?, ?)', [BigInt(row.n), BigInt(row.u), row.d]);
    expect(await first(pool, 'select * from exact')).toEqual(row);
    expect(await first(pool, 'select * from exact limit ? offset ?', [1, 0])).toEqual(row);
    expect(await first(pool, 'select n - ? as n from exact', [2])).toEqual({ n: '-9007199254740995' });
  });

  test('never become SQL', async () => {
    const pool = openPool(url);
    for (const name of [{ name: 1 }, { toSqlString: () => 'name' }, undefined])
      expect((await pool.query(sql`select * from place where name = ${name}`)).rows).toEqual([]);
  });

  test('must match the placeholders and be storable', async () => {
    const pool = openPool(url);
    for (const values of [[1], [1], [1, 2, 3], [1, 2, 3]])
      await expect(pool.query('select ?, ?', values)).rejects.toThrow(/2 placeholders/);
    for (const value of [NaN, new Date(NaN)])
      await expect(pool.query('select ?', [value])).rejects.toThrow(/Value 1/);
    expect(pool.stats().created).toBe(1);
  });

  test('an array is refused, since it could mean a list or JSON', async () => {
    const pool = openPool(url);
    await expect(pool.query(sql`select * from place where id not in (${[1, 2]})`)).rejects.toThrow(
      /sql\.join.*sql\.json/,
    );
    const lengths = sql`select json_length(${sql.json([1, 2])}) as a, json_length(${{ k: 1 }}) as b`;
    expect(await first(pool, lengths)).toEqual({ a: 2, b: 1 });
  });

  test('keep their types beside one another', async () => {
    const values = [true, 'é'.repeat(300), null, 7, new Date(2020, 1, 2), 1.5, -(2n ** 63n), 10n ** 30n];
    const { rows } = await openPool(url).query(`select ${values.map((_, at) => `? as v${at}`)}`, values);
    const [, text, , whole, , fraction, least, huge] = Object.values(rows[0]);
    expect([text, whole, fraction, least]).toEqual([values[1], 7, 1.5, String(values[6])]);
    expect(huge).toMatch(/^10{30}(\.0+)?$/);
  });

  test('an insert gives its id, as a string if a number would lose digits', async () => {
    const pool = openPool(url);
    await pool.query('create table ids (id bigint unsigned auto_increment primary key)');
    const insert = async (id) => (await pool.query('insert into ids values (?)', [id])).insertId;
    expect([await insert(null), await insert(2n ** 63n + 1n)]).toEqual([1, '9223372036854775809']);
    expect(await pool.query('delete from ids')).toEqual({ rows: [], rowCount: 2, columns: [] });
  });

  test('a procedure gives its last rows', async () => {
    const pool = openPool(url);
    await pool.query('create procedure two(n int) begin select 0 as a; select n as b; end');
    expect(await pool.query('call two(?)', [7])).toEqual({ rows: [{ b: 7 }], rowCount: 1, columns: ['b'] });
  });
});

describe('statement cache', () => {
  const open = async (lease) => {
    const { rows } = await lease.query("show session status like 'Com_stmt_%'");
    const count = (name) => Number(rows.find((row) => row.Variable_name === `Com_stmt_${name}`).Value);
    return count('prepare') - count('reprepare') - count('close');
  };

  test.each([
    [true, 64],
    [false, 0],
  ])('when %s, keeps %i statements', async (statementCache, kept) => {
    await openPool(url, { statementCache }).use(async (lease) => {
      for (let n = 0; n < 200; n++) await lease.query(`select ? as c${n >> 1}`, ['x']);
      expect(await open(lease)).toBe(kept);
    });
  });

  test('does not convert a value to the type of an earlier one', async () => {
    const pool = openPool(url);
    for (const v of [1.5, 1.5, '007', 3, 'x']) expect(await first(pool, 'select ? as v', [v])).toEqual({ v });
  });

  test('gives what a new statement gives, whatever values came before', async () => {
    await adminQuery(url, 'create table mixed (n int, u int unsigned, d date, x decimal(5, 2))');
    await adminQuery(url, "insert into mixed values (1, 5, '2020-01-02', 1.25)");
    const values = [
      '1',
      '1.5',
      '-1',
      '1e2',
      'abc',
      '1x',
      '1.5x',
      '',
      '99999999999999999999',
      1,
      -1,
      2.5,
      null,
    ];
    values.push('2020-01-02', '2020-01-02 03:04:05', '2020-13-45', '20200102', '03:04');
    const pools = [true, false].map((statementCache) => openPool(url, { statementCache }));
    for (const expression of ['n + ?', 'u + ?', 'x * ?', 'coalesce(?, d)', 'd = ?', 'greatest(n, ?)']) {
      for (const value of [...values, ...values.toReversed(), ...values]) {
        const ask = (pool) => first(pool, `select ${expression} as v from mixed`, [value]).catch(String);
        const [cached, fresh] = await Promise.all(pools.map(ask));
        expect(cached, `${expression} with ${inspect(value)}`).toEqual(fresh);
      }
    }
  });

  test.each(['auto', 'never'])('follows USE with sessionReset %s', async (sessionReset) => {
    const pool = openPool(url, { sessionReset });
    const name = async (queryable) =>
      (await first(queryable, 'select name from place where id = ?', [1])).name;
    for (let n = 0; n < 3; n++) expect(await name(pool)).toBe('here');
    await pool.use(async (lease) => {
      await lease.connection.query(`use ${otherDatabase}`);
      expect(await name(lease)).toBe('there');
    });
    expect(await name(pool)).toBe(sessionReset === 'auto' ? 'here' : 'there');
  });
});

describe('reset', () => {
  test.each([{}, { charset: 'latin1_swedish_ci' }, { compress: true }])(
    'leaves a session like a new one (%j)',
    async (options) => {
      const pool = openPool(withParameters(url, options));
      const stable = async () =>
        (await variables(pool)).filter((row) => !/timestamp|rand_seed|statement_id/.test(row.Variable_name));
      const fresh = await stable();
      await pool.use(async ({ connection }) => {
        await connection.query("set names cp1251, sql_mode = 'NO_BACKSLASH_ESCAPES', autocommit = 0");
      });
      expect(await stable()).toEqual(fresh);
      expect(await first(pool, "select 'é' as a, ? as b", ['é'])).toEqual({ a: 'é', b: 'é' });
      expect(pool.stats().created).toBe(1);
    },
  );

  test('replaces a connection that began with no database and chose one', async () => {
    const pool = openPool(Object.assign(new URL(url), { pathname: '' }).href);
    await pool.use((lease) => lease.query(`use ${otherDatabase}`));
    expect(await first(pool, 'select database() as name')).toEqual({ name: null });
  });

  test('follows a SET TRANSACTION that no transaction used up', async () => {
    const pool = openPool(url);
    await pool.use((lease) => lease.connection.query('set transaction read only'));
    expect((await pool.query('update place set name = name')).rowCount).toBe(1);
  });

  test('sees the transaction that a failed procedure left open', async () => {
    await adminQuery(
      url,
      "create procedure broken() begin start transaction; insert into place values (9, ''); select * from absent; end",
    );
    const pool = openPool(url, { sessionReset: 'never' });
    await expect(pool.query('call broken()')).rejects.toMatchObject({ errno: 1146 });
    expect((await pool.query('select * from place where id = 9')).rows).toEqual([]);
  });

  test('a connection that changed its user is not lent again', async () => {
    const pool = openPool(url);
    await pool.use((lease) => lease.connection.changeUser({ database: otherDatabase }));
    expect(await first(pool, 'select name from place')).toEqual({ name: 'here' });
  });
});

describe('batch', () => {
  test("keeps the session's own limit and write access", async () => {
    const pool = openPool(url, { onConnect: (session) => session.query(`set ${TIMER} = 5000`) });
    await untilBatched(pool, async (n) => expect(await first(pool, 'select ? as n', [n])).toEqual({ n }));
    expect((await pool.query('update place set name = name')).rowCount).toBe(1);
    expect(await first(pool, `select @@${TIMER} as timer`)).toEqual({ timer: 5000 });
  });

  test('a write or a SLEEP behind a view has the effect and the result that it has alone', async () => {
    for (const statement of [
      'create table hit (id int) engine = MyISAM',
      'create function bump() returns int deterministic begin insert into hit values (1); return 0; end',
      'create view hidden as select 0 as v',
    ])
      await adminQuery(url, statement);
    for (const expression of ['bump()', 'sleep(0.15)']) {
      const pool = openPool(url);
      const read = () => first(pool, 'select v from hidden');
      await adminQuery(url, 'alter view hidden as select 0 as v');
      await untilBatched(pool, read);
      await adminQuery(url, `alter view hidden as select ${expression} as v`);
      expect(await Promise.all([read(), read(), read()])).toEqual([{ v: 0 }, { v: 0 }, { v: 0 }]);
    }
    expect(await adminQuery(url, 'select count(*) as n from hit')).toEqual([{ n: 3 }]);
  });
});

describe('lease.connection', () => {
  test('a stream fails when its connection is killed', async () => {
    await using lease = await openPool(url).acquire();
    const { connection, threadId } = lease.connection;
    const rows = connection.query('select sleep(60) from place').stream().toArray();
    await Promise.all([expect(rows).rejects.toThrow(), adminQuery(url, `kill ${threadId}`)]);
  });

  test.each([false, true])(
    'a write that is queued behind the end of its transaction is refused (compress: %s)',
    async (compress) => {
      const pool = openPool(withParameters(url, { compress }));
      const name = `give_up_${compress}`;
      await pool.query(`create procedure ${name}() begin rollback; select * from absent; end`);
      let outcomes;
      const work = async ({ connection }) => {
        const replies = ['select * from absent', 'select 1', `call ${name}()`].map((text) =>
          connection.query(text),
        );
        outcomes = await Promise.allSettled([
          ...replies,
          connection.execute("insert into place values (?, '')", [8]),
        ]);
      };
      const code = 'POOL_TRANSACTION_ROLLED_BACK';
      await expect(pool.transaction(work)).rejects.toMatchObject({ code });
      expect(outcomes.map(({ reason }) => reason?.code)).toEqual([
        'ER_NO_SUCH_TABLE',
        undefined,
        'ER_NO_SUCH_TABLE',
        code,
      ]);
      expect((await pool.query('select * from place where id = 8')).rows).toEqual([]);
    },
  );

  test('nothing got from it works after release', async () => {
    const pool = openPool(url);
    const [handle, statement] = await pool.use(async ({ connection }) => [
      connection,
      await connection.prepare('select ?'),
    ]);
    const refused = { code: 'POOL_LEASE_RELEASED' };
    await expect(statement.execute([1])).rejects.toMatchObject(refused);
    await expect(handle.connection.query('select 1').stream().toArray()).rejects.toMatchObject(refused);
    for (const method of ['pause', 'close', 'destroy']) handle[method]();
    expect(await first(pool, 'select 1 as one')).toEqual({ one: 1 });
    expect(pool.stats().created).toBe(1);
  });

  test('shows no password', async () => {
    const pool = openPool(url);
    await using lease = await pool.acquire();
    const shown = inspect([mysql2Driver(url), pool, lease, lease.connection], { depth: 9, showHidden: true });
    expect(shown).not.toContain(new URL(url).password);
  });
});

test("a borrower's change to connection.config ends with the borrow", async () => {
  const pool = openPool(url);
  const read = async (queryable) =>
    (await first(queryable, "select cast('2020-01-01' as datetime) as at")).at;
  await pool.use(async (lease) => {
    lease.connection.config.dateStrings = true;
    expect(await read(lease)).toBe('2020-01-01 00:00:00');
  });
  expect(await read(pool)).toBeInstanceOf(Date);
});
