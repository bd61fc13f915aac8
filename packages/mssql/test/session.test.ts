import { sql } from '@pool/core';
import { typed } from '@pool/mssql';
import mssql from 'mssql';
import { describe, expect, test, vi } from 'vitest';
import { ISOLATION, open, ownServer, raw, scalar, table, TENANT, uniqueName, watched } from './fixtures.js';

describe('the next borrower', () => {
  test("sees no context, lock or id that a write's trigger left", async () => {
    const pool = open();
    const name = uniqueName();
    await pool.query(`create table ${name} (id int identity primary key, n int)`);
    await pool.query(`create trigger ${name}_t on ${name} after insert as
      exec sp_set_session_context N'tenant', N'a'; exec sp_getapplock N'${name}', 'Exclusive', 'Session', 0`);
    const observe = async (lease) =>
      (await lease.query(`select @@spid as spid, @@identity as id, (${TENANT}) as tenant`)).rows[0];
    const { spid } = await pool.use(async (lease) => {
      await lease.query(sql`insert into ${raw(name)} (n) values (${1})`);
      const seen = await observe(lease);
      expect(seen).toMatchObject({ id: 1, tenant: 'a' });
      return seen;
    });
    // Nobody borrows, and the lock goes all the same.
    const other = open();
    const isFree = () => scalar(other, `select applock_test('public', N'${name}', 'Exclusive', 'Session')`);
    await expect.poll(isFree, { timeout: 10_000 }).toBe(1);
    expect(await pool.use(observe)).toEqual({ spid, id: null, tenant: null });
  });

  test("has the login's SET options, which a reset alone wipes", async () => {
    const pool = open();
    const before = await scalar(pool, 'select @@textsize');
    await pool.use((lease) => lease.query('set textsize 10'));
    expect([before, await scalar(pool, 'select @@textsize')]).toEqual([2 ** 31 - 1, 2 ** 31 - 1]);
  });

  test("encodes text for the login's database", async () => {
    const pool = open({}, (await ownServer()).url);
    await pool.query('create database russian collate Cyrillic_General_CI_AS');
    const echo = sql`select ${typed(mssql.VarChar(10), 'café')}`;
    await pool.use(async (lease) => {
      await lease.query('use russian');
      expect(await scalar(lease, echo)).toBe('caf?');
    });
    expect([await scalar(pool, echo), pool.stats().evicted]).toEqual(['café', 0]);
  });

  test('is not failed by the reset that an EXECUTE AS makes impossible', async () => {
    const pool = open({}, (await ownServer()).url);
    const [, user] = await Promise.all([
      pool.use((lease) => lease.query("execute as user = 'ann'")),
      scalar(pool, 'select user_name()'),
    ]);
    expect(user).toBe('dbo');
  });

  test('runs nothing on a session whose reset failed', async () => {
    const { server, pool } = await watched();
    const name = await table(pool);
    const first = await pool.acquire();
    await first.query('set lock_timeout 77');
    server.faults.refuses = /set textsize/;
    const next = pool.query(`insert into ${name} (id) values (1)`);
    first.release();
    await expect(next).rejects.toThrow(/does not support this batch/);
    server.faults.refuses = undefined;
    expect(await scalar(pool, `select count(*) from ${name}`)).toBe(0);
  });
});

describe('set-up', () => {
  test('SET and session context come back within the one round trip of a reset', async () => {
    const onConnect = vi.fn(async (session) => {
      await session.query('set lock_timeout 55 -- ms');
      await session.query("exec sp_set_session_context @key = N'tenant', @value = N'base'");
    });
    const { pool, trips } = await watched({ onConnect });
    const count = await trips(async () => {
      await pool.use((lease) => lease.query('set lock_timeout 77'));
      const { rows } = await pool.query(`select @@lock_timeout as a, (${TENANT}) as b`);
      expect(rows).toEqual([{ a: 55, b: 'base' }]);
    });
    expect([count, onConnect.mock.calls.length]).toEqual([3, 1]);
  });

  test('a write in it is never replayed: the hook runs again and decides', async () => {
    const name = await table(open());
    const pool = open({
      async onConnect(session, { fresh }) {
        if (fresh) await session.query(`insert into ${name} (id) values (@@spid)`);
        await session.query('set lock_timeout 55');
      },
    });
    await pool.use((lease) => lease.query('set lock_timeout 77'));
    const { rows } = await pool.query(`select @@lock_timeout as a, count(*) as b from ${name}`);
    expect([rows, pool.stats().evicted]).toEqual([[{ a: 55, b: 1 }], 0]);
  });
});

describe('a statement on the pool itself', () => {
  test.each([
    'set lock_timeout 77',
    'use master',
    "exec sp_getapplock N'job', 'Exclusive', 'Session', 0",
    "exec sp_set_session_context N'tenant', 7",
    'create table #scratch (id int)',
    'select 1 as n into #scratch',
    'select scope_identity()',
    'select @@identity',
  ])('is refused if it only makes sense on a kept session: %s', async (text) => {
    await expect(open().query(text)).rejects.toMatchObject({ code: 'POOL_SESSION_STATEMENT' });
  });

  test.each([
    'set nocount on; select 1',
    'set nocount on select 1',
    "set nocount on if 1 = 1 waitfor delay '00:00:00' select 1",
    'declare @n int set @n = 1 select @n',
    "exec sp_set_session_context N'n', 1; select session_context(N'n')",
    "exec sp_set_session_context N'n', 1 select session_context(N'n')",
    'create table #t (id int identity, n int) insert into #t (n) values (5) select scope_identity()',
    "begin tran; exec sp_getapplock N'job', 'Exclusive'; select 1; commit",
  ])('runs if it uses what it sets: %s', async (text) => {
    expect(await scalar(open(), text)).toBe(1);
  });
});

test('a SET in front of a statement that is not a query does not hide it', async () => {
  await expect(open().query("set nocount on if 1 = 1 raiserror('ran', 16, 1)")).rejects.toThrow(/^ran$/);
});

describe('round trips', () => {
  test('a BEGIN leaves with a first statement that has no values, or with the reset before it', async () => {
    const { pool, trips } = await watched();
    expect(await trips(() => pool.transaction((tx) => tx.query('select 1')))).toBe(2);
    const name = await table(pool);
    await pool.query('select 1');
    const insert = (id) => pool.transaction((tx) => tx.query(`insert into ${name} (id) values (@p1)`, [id]));
    // BEGIN, the insert and COMMIT for each. Only the last reset is on its own.
    const count = await trips(() => Promise.all([1, 2, 3, 4].map(insert)).then(() => pool.query('select 1')));
    expect(count).toBe(4 * 3 + 2);
  });

  test('a first statement that does not compile leaves its BEGIN to the next', async () => {
    const pool = open();
    const name = await table(pool);
    const outcome = pool.transaction(
      async (tx) => {
        await expect(tx.query('select from from')).rejects.toMatchObject({ number: 102 });
        await tx.query(`insert into ${name} (id) values (1)`);
        expect([await scalar(tx, 'select @@trancount'), await scalar(tx, ISOLATION)]).toEqual([1, 4]);
        throw new Error('undo');
      },
      { isolation: 'serializable' },
    );
    await expect(outcome).rejects.toThrow('undo');
    expect(await scalar(pool, `select count(*) from ${name}`)).toBe(0);
  });

  test('nothing runs after a BEGIN that failed', async () => {
    const { server, pool } = await watched();
    const name = await table(pool);
    await pool.query('select 1');
    server.faults.refuses = /begin transaction/;
    const outcome = pool.transaction(async (tx) => {
      await Promise.allSettled([1, 2].map((id) => tx.query(`insert into ${name} (id) values (@p1)`, [id])));
    });
    await expect(outcome).rejects.toThrow();
    server.faults.refuses = undefined;
    expect(await scalar(pool, `select count(*) from ${name}`)).toBe(0);
  });
});

describe('settings', () => {
  test('cost a read no round trip, and end with their call', async () => {
    const { pool, trips } = await watched();
    const tenants = ["o'neil", 7, undefined, 'b', null];
    const read = async (tenant) =>
      (await pool.query(sql`${raw(TENANT)}`, { settings: { tenant } })).rows[0].n;
    const count = await trips(async () => {
      expect(await Promise.all(tenants.map(read))).toEqual(["o'neil", '7', null, 'b', null]);
    });
    expect(count).toBe(tenants.length);
  });

  test('reach procedures and statements that must start their batch, and outlast a rollback', async () => {
    const pool = open({ settings: () => ({ tenant: 'a' }) }, (await ownServer()).url);
    await pool.query(`create procedure whose as ${TENANT}`);
    await pool.use(async (lease) => {
      const undone = lease.transaction((tx) =>
        tx.query('select @p1', [1]).then(() => tx.query('select 1 / 0')),
      );
      await expect(undone).rejects.toThrow(/zero/);
      expect(await scalar(lease, TENANT)).toBe('a');
    });
    const { recordset } = await pool.use((lease) => lease.connection.request().execute('whose'));
    expect(recordset).toEqual([{ n: 'a' }]);
  });

  test.each(['auto', 'never'])(
    "give way to onConnect's value again, with sessionReset %s",
    async (sessionReset) => {
      const onConnect = (session) => session.query("exec sp_set_session_context N'tenant', N'base'");
      const pool = open({ onConnect, sessionReset });
      expect(await pool.use((lease) => scalar(lease, TENANT), { settings: { tenant: 'a' } })).toBe('a');
      expect(await scalar(pool, TENANT)).toBe('base');
    },
  );

  test('a statement does not run if they cannot be set, and later callers are unharmed', async () => {
    const name = await table(open());
    const pool = open({ onConnect: (s) => s.query("exec sp_set_session_context N'tenant', N'base', 1") });
    const insert = pool.query(sql`insert into ${raw(name)} (id) values (${1})`, {
      settings: { tenant: 'a' },
    });
    await expect(insert).rejects.toMatchObject({ number: 15664 });
    const { rows } = await pool.query(`select count(*) as a, (${TENANT}) as b from ${name}`);
    expect(rows).toEqual([{ a: 0, b: 'base' }]);
  });

  test('stay with their own request when several wait on one connection', async () => {
    const pool = open();
    const read = (tenant) =>
      pool.use(({ connection }) => scalar(connection, TENANT), { settings: { tenant } });
    const seen = await pool.transaction(() => Promise.all(['a', 'b', 'c'].map(read)), { ambient: true });
    expect(seen).toEqual(['a', 'b', 'c']);
  });

  test('leave room for the most values that a statement takes', async () => {
    const list = (length) =>
      sql`select (${raw(TENANT)}) as n where 1 in (${sql.join(Array(length).fill(1))})`;
    const pool = open({ settings: () => ({ tenant: 'a' }) });
    expect(await scalar(pool, list(2098))).toBe('a');
    await expect(pool.query(list(2099))).rejects.toMatchObject({ code: 'POOL_INVALID_QUERY' });
  });

  test('are refused if too long, or behind a transaction pooler', async () => {
    const use = (pool, tenant) => pool.use((lease) => lease.query('select 1'), { settings: { tenant } });
    await expect(use(open(), 'x'.repeat(4001))).rejects.toThrow(/4000/);
    await expect(use(open({ pooler: 'transaction' }), 'a')).rejects.toThrow(/transaction pooler/);
  });
});

describe('on a server that does not report transactions', () => {
  test.each([
    ['a statement', 'if 1 = 1 rollback'],
    ["a write's trigger", 'delete from undoes'],
  ])('no write commits after %s has rolled back', async (_, rollBack) => {
    const pool = open({}, (await ownServer({ reportsTextTransactions: false })).url);
    const name = await table(pool);
    await pool.query('create table undoes (id int)');
    await pool.query('create trigger undo on undoes after delete as set implicit_transactions on; rollback');
    const insert = `insert into ${name} (id) values (1)`;
    await expect(pool.transaction((tx) => tx.query(rollBack).then(() => tx.query(insert)))).rejects.toThrow(
      /rolled back/,
    );

    await pool.use(async (lease) => {
      const transaction = await lease.connection.transaction().begin();
      await transaction.request().batch(rollBack);
      await expect(transaction.request().query(insert)).rejects.toBeInstanceOf(mssql.TransactionError);
    });
    expect(await scalar(pool, `select count(*) from ${name}`)).toBe(0);
  });
});
