import { once } from 'node:events';
import { createServer } from 'node:net';
import { inspect } from 'node:util';
import { createPool, sql } from '@pool/core';
import { mssqlDriver, typed } from '@pool/mssql';
import mssql from 'mssql';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ISOLATION, open, ownServer, raw, scalar, table, uniqueName, url, watched } from './fixtures.js';

describe('values', () => {
  test('keeps every digit of a bigint, in both directions', async () => {
    const { rows } = await open().query(
      sql`select ${9007199254740993n} as a, ${-(2n ** 63n)} as b, ${10n ** 30n + 1n} as c, ${70000n} * ${70000n} as d`,
    );
    expect(rows).toEqual([
      { a: '9007199254740993', b: '-9223372036854775808', c: `1${'0'.repeat(29)}1`, d: '4900000000' },
    ]);
  });

  test('keeps milliseconds, large floats and bytes', async () => {
    const at = new Date('2024-02-29T10:00:00.001Z');
    const bytes = new Uint8Array([1, 2, 3]).subarray(1);
    const { rows } = await open().query('select @p1 as a, @p2 as b, @p3 as c', [at, 1e20, bytes]);
    expect(rows).toEqual([{ a: at, b: 1e20, c: Buffer.from([2, 3]) }]);
  });

  test.each(['datetime', 'datetime2(3)'])('a Date read from a %s column finds its row', async (type) => {
    const pool = open();
    const name = raw(uniqueName());
    await pool.query(sql`create table ${name} (id int, at ${raw(type)})`);
    const rows = Array.from({ length: 10 }, (_, ms) => sql`(${ms}, ${`2024-02-29T10:00:00.00${ms}`})`);
    await pool.query(sql`insert into ${name} values ${sql.join(rows)}`);
    for (const { id, at } of (await pool.query(sql`select id, at from ${name}`)).rows) {
      // A datetime is also found after a trip through JSON.
      const value = type === 'datetime' ? new Date(at.toJSON()) : at;
      expect(await scalar(pool, sql`select count(*) from ${name} where id = ${id} and at = ${value}`)).toBe(
        1,
      );
    }
  });

  test('null cuts nothing short in ISNULL', async () => {
    expect(await scalar(open(), sql`select len(isnull(${null}, ${'x'.repeat(5000)}))`)).toBe(5000);
  });

  test('strings and bytes of any length share two plans each', async () => {
    const { server, pool } = await watched();
    for (const length of [0, 1, 50, 4000, 4001, 8000, 8001, 9000])
      for (const value of ['é'.repeat(length), Buffer.alloc(length, 1)])
        expect(await scalar(pool, sql`select ${value}`)).toEqual(value);
    expect(server.planCount()).toBe(4);
  });

  test('typed() declares a value as the user says', async () => {
    const { rows } = await open().query(
      sql`select ${typed(mssql.Decimal(10, 1), 1.26)} as a, ${typed(mssql.VarBinary, null)} as b`,
    );
    expect(rows).toEqual([{ a: 1.3, b: null }]);
    expect(() => typed('varchar', 'x')).toThrow(/mssql's types/);
  });

  test('sends a value as it was at the call', async () => {
    await using lease = await open().acquire();
    const [at, bytes] = [new Date(0), Buffer.from([1])];
    const result = lease.query('select @p1 as a, @p2 as b', [at, bytes]);
    bytes[0] = at.setTime(2);
    expect((await result).rows).toEqual([{ a: new Date(0), b: Buffer.from([1]) }]);
  });

  test('refuses an array or an object, naming the fix', async () => {
    const pool = open();
    await expect(pool.query(sql`select 1 where 1 not in (${[1, 2]})`)).rejects.toThrow(
      /sql\.join.*sql\.json/,
    );
    await expect(pool.query(sql`select ${{ a: 1 }}`)).rejects.toThrow(/sql\.json/);
    expect(await scalar(pool, sql`select ${sql.json([1, 2])}`)).toBe('[1,2]');
  });

  test('refuses NaN, which mssql would send as NULL', async () => {
    await expect(open().query('select @p1', [NaN])).rejects.toMatchObject({ code: 'POOL_INVALID_QUERY' });
  });

  test('refuses a decimal that a double cannot hold, and gives it as text', async () => {
    const pool = open();
    const wide = "cast('12345678901234567.89' as decimal(20, 2))";
    await expect(pool.query(`select ${wide} as price`)).rejects.toThrow(/"price".*cast/);
    expect(await scalar(pool, `select cast(${wide} as nvarchar(40))`)).toBe('12345678901234567.89');
    expect(await scalar(pool, "select cast('1.5' as decimal(38, 18))")).toBe(1.5);
  });

  test('refuses such a decimal among columns that have no names', async () => {
    const pool = open();
    await expect(pool.query('select cast(12345678901234567890 as decimal(38, 0)), 1')).rejects.toThrow(
      /lost digits/,
    );
    const { rows } = await pool.query('select cast(9007199254740993 as bigint), 1');
    expect(rows).toEqual([{ '': ['9007199254740993', 1] }]);
  });

  test('gives the last result of several statements, and the count of a write', async () => {
    const pool = open();
    const name = await table(pool);
    expect(await pool.query(`insert into ${name} (id) values (1), (2)`)).toEqual({
      rows: [],
      rowCount: 2,
      columns: [],
    });
    expect(await pool.query('select 1 as a; select 2 as b')).toEqual({
      rows: [{ b: 2 }],
      rowCount: 1,
      columns: ['b'],
    });
    expect((await pool.query('select 1 as b, 2 as [1] where 1 = 0')).columns).toEqual(['b', '1']);
  });
});

describe('session state', () => {
  test.each([
    'select 1 set lock_timeout 77',
    "select 1 exec sp_set_session_context 'tenant', 7",
    'select 1 use master',
    'select 1 create table #scratch (id int)',
    'select 1 set transaction isolation level serializable',
  ])('is reset after a statement with no semicolon before it: %s', async (text) => {
    const pool = open();
    const probe = `select @@spid as spid, @@lock_timeout as a, session_context(N'tenant') as b, db_name() as c,
      object_id('tempdb..#scratch') as d, transaction_isolation_level as e
      from sys.dm_exec_sessions where session_id = @@spid`;
    const before = (await pool.query(probe)).rows;
    await pool.use(async (lease) => {
      await lease.query(text);
      expect((await lease.query(probe)).rows).not.toEqual(before);
    });
    expect((await pool.query(probe)).rows).toEqual(before);
  });

  test("onConnect's USE holds, and makes no later release dirty", async () => {
    const pool = open({ onConnect: (session) => session.query('use master') });
    for (let i = 0; i < 3; i++) expect(await scalar(pool, 'select db_name()')).toBe('master');
    expect(pool.stats().resets).toBe(0);
  });
});

describe('transactions', () => {
  test.each(['commit', 'rollback', 'server abort'])('the isolation level ends with a %s', async (end) => {
    const pool = open({ sessionReset: 'never' });
    await pool.use(async (lease) => {
      const outcome = lease.transaction(
        async (tx) => {
          expect(await scalar(tx, ISOLATION)).toBe(4);
          if (end === 'rollback') throw new Error('undo');
          if (end === 'server abort') await tx.query("set xact_abort on; throw 50001, 'undo', 1");
        },
        { isolation: 'serializable' },
      );
      await (end === 'commit' ? outcome : expect(outcome).rejects.toThrow('undo'));
      expect(await scalar(lease, ISOLATION)).toBe(2);
    });
    expect(pool.stats().evicted).toBe(0);
  });

  test("goes back to onConnect's level", async () => {
    const pool = open({ onConnect: (s) => s.query('set transaction isolation level repeatable read') });
    await pool.transaction((tx) => tx.query('select 1'), { isolation: 'read committed' });
    expect(await scalar(pool, ISOLATION)).toBe(3);
  });

  test('commits although the callback left a further BEGIN open', async () => {
    const pool = open();
    const name = await table(pool);
    await pool.transaction((tx) => tx.query(`begin transaction; insert into ${name} (id) values (1)`));
    expect(await scalar(pool, `select count(*) from ${name}`)).toBe(1);
  });

  test.each([
    ['a statement', (tx) => tx.query('if 1 = 1 rollback')],
    ['a text that begins again', (tx) => tx.query('rollback; begin transaction')],
    ['a nested Transaction', async (tx) => (await tx.connection.transaction().begin()).rollback()],
  ])('commits nothing after %s has rolled back without an error', async (_, rollBack) => {
    const pool = open();
    const name = await table(pool);
    for (const write of [(tx, text) => tx.query(text), (tx, text) => tx.connection.query(text)]) {
      const outcome = pool.transaction(async (tx) => {
        await rollBack(tx);
        await write(tx, `insert into ${name} (id) values (1)`);
      });
      await expect(outcome).rejects.toThrow(/rolled back/);
    }
    expect(await scalar(pool, `select count(*) from ${name}`)).toBe(0);
    await pool.transaction((tx) => tx.query(`insert into ${name} (id) values (1)`));
    expect(await scalar(pool, `select count(*) from ${name}`)).toBe(1);
  });

  test('savepoints of one name undo only their own work', async () => {
    const pool = open();
    const name = await table(pool);
    const insert = (tx, id) => tx.query(`insert into ${name} (id) values (@p1)`, [id]);
    await pool.transaction(async (tx) => {
      await tx.transaction((inner) => insert(inner, 1));
      const failing = tx.transaction((inner) => insert(inner, 2).then(() => insert(inner, 1)));
      await expect(failing).rejects.toMatchObject({ number: 2627 });
    });
    expect((await pool.query(`select id from ${name}`)).rows).toEqual([{ id: 1 }]);
  });

  test('refuses readOnly, which SQL Server lacks', async () => {
    await expect(open().transaction(() => 1, { readOnly: true })).rejects.toThrow(/no read-only/);
  });

  test('sees a transaction that the server does not report', async () => {
    const server = await ownServer({ reportsTextTransactions: false });
    const pool = open({ sessionReset: 'never' }, server.url);
    const name = await table(pool);
    await pool.use((lease) => lease.query(`begin transaction; insert into ${name} (id) values (1)`));
    await pool.transaction((tx) => tx.query(`insert into ${name} (id) values (2)`));
    expect((await pool.query(`select id, @@trancount as n from ${name}`)).rows).toEqual([{ id: 2, n: 0 }]);
  });
});

describe('on the wire', () => {
  test('a read is one round trip', async () => {
    const { pool, trips } = await watched();
    expect(await trips(() => Promise.all([pool.query('select 1'), pool.query(sql`select ${1}`)]))).toBe(2);
  });

  test('sends no login to a server that declines TLS', async () => {
    const server = await ownServer();
    const failure = await open({}, server.url.replace('?encrypt=false', ''))
      .query('select 1')
      .catch((error) => error);
    expect(failure).toMatchObject({ code: 'POOL_CONNECT_FAILED', cause: { code: 'EENCRYPT' } });
    expect(server.requestCount()).toBe(0);
  });

  test('an abort during the prelogin drops the socket', async () => {
    const silent = createServer().listen(0, '127.0.0.1');
    onTestFinished(() => void silent.close());
    await once(silent, 'listening');
    const controller = new AbortController();
    const connecting = mssqlDriver(`mssql://u:p@127.0.0.1:${silent.address().port}`).connect(
      controller.signal,
      { poolName: 'test', pooler: 'auto', sessionReset: 'auto' },
    );
    const [socket] = await once(silent, 'connection');
    await once(socket, 'data');
    controller.abort();
    await expect(connecting).rejects.toThrow();
    await vi.waitFor(() => expect(socket.destroyed).toBe(true), 10_000);
  });

  test('multiSubnetFailover connects', async () => {
    const pool = open({}, { connectionString: url, options: { multiSubnetFailover: true } });
    expect(await scalar(pool, 'select 1')).toBe(1);
  });
});

describe('errors', () => {
  test('tells an unknown database from a wrong password, and shows neither password', async () => {
    const password = 'wrong-Secret-1';
    const kinds = [];
    for (const change of [{ database: 'no_such_database' }, { password }]) {
      const driver = mssqlDriver({ connectionString: url, ...change });
      await using pool = createPool(driver);
      const failure = await pool.ready().catch((error) => error);
      kinds.push([driver.errors.classify(failure.cause), /no_such_database/.test(failure.message)]);
      expect(inspect([failure, driver, pool], { depth: 20, showHidden: true })).not.toContain(password);
    }
    expect(kinds).toEqual([
      ['misconfigured', true],
      ['credentials', false],
    ]);
  });

  test('an option that tedious refuses fails at once', async () => {
    const pool = open({}, { connectionString: url, options: { packetSize: 'large' } });
    await expect(pool.query('select 1')).rejects.toThrow(/packetSize/);
  });

  test("mssql's request timeout costs no connection", async () => {
    const pool = open({}, { connectionString: url, requestTimeout: 1000 });
    const spid = await scalar(pool, 'select @@spid');
    await expect(pool.query("waitfor delay '00:01'")).rejects.toMatchObject({ code: 'ETIMEOUT' });
    expect(await scalar(pool, 'select @@spid')).toBe(spid);
  });
});
