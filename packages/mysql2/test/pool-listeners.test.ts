import { promisify } from 'node:util';
import { Pool } from '@pool/mysql2/compat';
import { createPool } from '@pool/mysql2/compat/promise';
import { adminQuery, sharedDatabase } from '@pool/testbed';
import { expect, onTestFinished, test, vi } from 'vitest';

async function open(uri?) {
  const pool = createPool({ uri: uri ?? (await sharedDatabase('mysql')), connectionLimit: 1 });
  onTestFinished(() => pool.end());
  return pool;
}

test("a lone BEGIN rejects on a drop-in with an 'acquire' listener too", async () => {
  const pool = await open();
  pool.on('acquire', () => undefined);
  await expect(pool.query('begin')).rejects.toMatchObject({ code: 'POOL_SESSION_STATEMENT' });
  expect((await pool.query('select 1 as n'))[0]).toEqual([{ n: 1 }]);
});

test("a 'connection' listener may return the query that it sends", async () => {
  const pool = await open();
  pool.on('connection', (connection) => connection.query('set @a = 1'));
  expect((await pool.query('select @a as a'))[0]).toEqual([{ a: 1 }]);
});

test('a listener may use its connection later, and the next reset undoes that', async () => {
  const pool = await open();
  let kept;
  pool.on('connection', (connection) => (kept = connection.promise()));
  const borrowed = await pool.getConnection();
  await kept.query('set @late = 1');
  expect((await borrowed.query('select @late as late'))[0]).toEqual([{ late: 1 }]);
  borrowed.release();
  expect((await pool.query('select @late as late'))[0]).toEqual([{ late: null }]);
});

test('borrowers and pool.query get the methods that a listener added or wrapped', async () => {
  const pool = await open();
  const logged = [];
  pool.on('connection', (connection) => {
    const { query } = connection;
    connection.query = function (sql, ...rest) {
      logged.push(sql.sql ?? sql);
      return query.call(this, sql, ...rest);
    };
    connection.queryAsync = promisify(connection.query);
  });
  await pool.query('select 1');
  const { connection } = await pool.getConnection();
  expect(await connection.queryAsync('select 2 as n')).toEqual([{ n: 2 }]);
  connection.release();
  await expect(connection.queryAsync('select 3')).rejects.toMatchObject({ code: 'POOL_LEASE_RELEASED' });
  expect(logged).toEqual(['select 1', 'select 2 as n', 'select 3']);
});

test("the promise pool goes through the callback pool's wrapped methods", async () => {
  const promised = await open();
  const { pool } = promised;
  const getConnection = pool.getConnection.bind(pool);
  pool.getConnection = (done) =>
    getConnection((_, connection) => connection.query('set @tenant = 7', () => done(null, connection)));
  const execute = vi.spyOn(pool, 'execute');
  expect((await promised.execute('select @tenant as tenant'))[0]).toEqual([{ tenant: 7 }]);
  expect(execute).toHaveBeenCalledOnce();
  const connection = await promised.getConnection();
  expect((await connection.query('select @tenant as tenant'))[0]).toEqual([{ tenant: 7 }]);
  connection.release();
});

test('a pool can drop its own database and create it again', async () => {
  const url = new URL(await sharedDatabase('mysql'));
  const name = `${url.pathname.slice(1)}_again`;
  await adminQuery(url.href, `create database ${name}`);
  url.pathname = name;
  const pool = await open(url.href);
  await pool.query(`drop database ${name}`);
  await pool.query(`create database ${name}`);
  expect((await pool.query('select database() as name'))[0]).toEqual([{ name }]);
});

test("the stock constructor's { config } is refused, and not taken for no options", () => {
  expect(() => new Pool({ config: {} })).toThrow('Use createPool(options)');
});
