import { once } from 'node:events';
import { inspect } from 'node:util';
import mssql from 'mssql';
import { expect, onTestFinished, test, vi } from 'vitest';
import { resolveConfig } from '../src/config.js';
import { ISOLATION, open, ownServer, scalar, table, uniqueName, url } from './fixtures.js';

const RELEASED = { code: 'POOL_LEASE_RELEASED' };

function rowsFor(name, ...ids) {
  const rows = new mssql.Table(name);
  rows.columns.add('id', mssql.Int, { nullable: false });
  for (const id of ids) rows.rows.add(id);
  return rows;
}

test('every kind of request runs on the leased session', async () => {
  const pool = open({ max: 3 });
  const procedure = uniqueName();
  await pool.query(`create procedure ${procedure} @n int, @spid int output as set @spid = @@spid return @n`);
  onTestFinished(() => pool.query(`drop procedure ${procedure}`).then(() => undefined));
  await using lease = await pool.acquire();
  const { connection } = lease;
  const spid = await scalar(lease, 'select @@spid');

  expect(await scalar(new mssql.Request(connection), 'select @@spid')).toBe(spid);
  expect((await connection.batch`select @@spid + ${1} as n`).recordset).toEqual([{ n: spid + 1 }]);
  const call = connection.request().input('n', 7).output('spid', mssql.Int);
  expect(await call.execute(procedure)).toMatchObject({ output: { spid }, returnValue: 7 });

  const prepared = await new mssql.PreparedStatement(connection)
    .input('n', mssql.Int)
    .prepare('select @@spid + @n as n');
  expect((await prepared.execute({ n: 2 })).recordset).toEqual([{ n: spid + 2 }]);
  await prepared.unprepare();

  await lease.query('create table #loaded (id int not null)');
  expect(await connection.request().bulk(rowsFor('#loaded', 1, 2))).toEqual({ rowsAffected: 2 });
  expect(await scalar(lease, 'select count(*) from #loaded')).toBe(2);
});

test('requests made at once take turns, and each hears only its own errors', async () => {
  await using lease = await open().acquire();
  const transaction = await lease.connection.transaction().begin();
  const outcomes = await Promise.allSettled([
    lease.connection.query("raiserror('first', 16, 1)"),
    transaction.request().query('select 1'),
    lease.query("raiserror('third', 16, 1)"),
    lease.connection.query('select 2'),
  ]);
  expect(outcomes.map(({ reason }) => reason?.message)).toEqual(['first', undefined, 'third', undefined]);
});

test.each(['commit', 'rollback', 'release'])(
  "a Transaction's isolation level ends with a %s",
  async (end) => {
    const pool = open({ sessionReset: 'never' });
    const name = await table(pool);
    await pool.use(async ({ connection }) => {
      const transaction = await connection.transaction().begin(mssql.ISOLATION_LEVEL.SERIALIZABLE);
      await transaction.request().query(`insert into ${name} (id) values (1)`);
      expect(await scalar(transaction.request(), ISOLATION)).toBe(4);
      if (end !== 'release') await transaction[end]();
    });
    expect(await scalar(pool, ISOLATION)).toBe(2);
    expect(await scalar(pool, `select count(*) from ${name}`)).toBe(end === 'commit' ? 1 : 0);
    expect(pool.stats().evicted).toBe(0);
  },
);

test('Request.cancel stops the statement and keeps the connection', async () => {
  const server = await ownServer();
  await using lease = await open({}, server.url).acquire();
  const before = server.requestCount();
  const request = lease.connection.request();
  const running = request.query("waitfor delay '00:01'");
  await vi.waitFor(() => expect(server.requestCount()).toBe(before + 1), 10_000);
  request.cancel();
  await expect(running).rejects.toMatchObject({ code: 'ECANCEL' });
  expect(await scalar(lease, 'select 1')).toBe(1);
});

test('streams rows', async () => {
  const pool = open();
  const name = await table(pool, 300);
  await using lease = await pool.acquire();
  const request = lease.connection.request();
  const stream = request.toReadableStream();
  request.query(`select id, label from ${name}`);
  expect(await stream.toArray()).toHaveLength(300);
});

test('a connection released under a paused stream is closed, and resuming harms nothing', async () => {
  const pool = open();
  const name = await table(pool, 3);
  const lease = await pool.acquire();
  const request = Object.assign(lease.connection.request(), { stream: true });
  const errors = [];
  request.on('error', (error) => errors.push(error.code)).once('row', () => request.pause());
  const done = request.query(`select id from ${name}`);
  await once(request, 'row');
  lease.release();
  await done;
  request.resume();
  expect(await scalar(pool, 'select 1')).toBe(1);
  expect([errors, pool.stats().evicted]).toEqual([['ECLOSE'], 1]);
});

test('all that was got from a lease refuses work after it, and sends nothing', async () => {
  const server = await ownServer();
  const pool = open({}, server.url);
  const lease = await pool.acquire();
  const { connection } = lease;
  const request = connection.request();
  const prepared = await new mssql.PreparedStatement(connection).prepare('select 1');
  const transaction = await connection.transaction().begin();
  lease.release();

  await using next = await pool.acquire();
  const spid = await scalar(next, 'select @@spid');
  const before = server.requestCount();
  for (const attempt of [
    () => request.query('select 1'),
    () => connection.batch('select 1'),
    () => connection.request().execute('sp_who'),
    () => connection.request().bulk(rowsFor('t', 1)),
    () => connection.transaction().begin(),
    () => prepared.execute({}),
    () => prepared.unprepare(),
    () => transaction.request().query('select 1'),
    () => transaction.commit(),
  ]) {
    await expect(attempt()).rejects.toMatchObject(RELEASED);
  }
  expect(server.requestCount()).toBe(before);
  next.release();
  expect(await scalar(pool, 'select @@spid')).toBe(spid);
});

test('shows no password, and cannot be closed by its borrower', async () => {
  const pool = open();
  await using lease = await pool.acquire();
  const transaction = await lease.connection.transaction().begin();
  const shown = inspect([pool, lease, lease.connection, transaction], {
    depth: 20,
    showHidden: true,
    getters: true,
  });
  expect(shown).not.toContain(resolveConfig(url).password);
  await expect(lease.connection.close()).rejects.toThrow(/lease\.release/);
});

test("a Transaction's request is not sent once the server has rolled back ahead of it", async () => {
  const pool = open();
  const name = await table(pool);
  await using lease = await pool.acquire();
  const transaction = await lease.connection.transaction().begin();
  const outcomes = await Promise.allSettled([
    lease.query("set xact_abort on; waitfor delay '00:00:00.100'; throw 50001, 'stop', 1"),
    transaction.request().query(`insert into ${name} (id) values (1)`),
  ]);
  expect(outcomes.map(({ status }) => status)).toEqual(['rejected', 'rejected']);
  expect(await scalar(lease, `select count(*) from ${name}`)).toBe(0);
});
