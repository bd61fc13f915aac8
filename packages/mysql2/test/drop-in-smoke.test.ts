// One everyday program, on the stock pool and on the drop-in. CI runs it on old versions of mysql2 too.
import compat from '@pool/mysql2/compat/promise';
import { sharedDatabase } from '@pool/testbed';
import stock from 'mysql2/promise';
import { expect, test } from 'vitest';

async function program(mysql) {
  const pool = mysql.createPool({ uri: await sharedDatabase('mysql'), connectionLimit: 2 });
  pool.on('connection', (connection) => connection.query("set @mark = 'set up'"));
  await pool.query('create table items (id int primary key auto_increment, name text)');
  const connection = await pool.getConnection();
  await connection.beginTransaction();
  const inserts = [];
  for (let n = 0; n < 20; n++)
    inserts.push(await connection.execute('insert into items (name) values (?)', [`é${n}`]));
  await connection.commit();
  connection.release();

  const read = (_, id) => pool[id % 2 ? 'query' : 'execute']('select * from items where id = ?', [id % 21]);
  const reads = await Promise.all(Array.from({ length: 300 }, read));
  const seen = {
    inserts: inserts.map(([{ insertId, affectedRows }]) => [insertId, affectedRows]),
    reads: reads.map(([rows, fields]) => [rows, fields[1].name]),
    failure: await pool.query("insert into items values (1, '')").catch(({ code, errno }) => [code, errno]),
    streamed: await pool.pool.query('select id from items order by id limit 2').stream().toArray(),
    mark: await new Promise((resolve) => pool.pool.query('select @mark', (_, rows) => resolve(rows))),
  };
  await pool.end();
  return seen;
}

test("an everyday program sees what it sees on mysql2's pool", async () => {
  expect(await program(compat)).toEqual(await program(stock));
});

test('a transaction that was left open does not reach the next borrower', async () => {
  const pool = compat.createPool({ uri: await sharedDatabase('mysql'), connectionLimit: 1 });
  await pool.query('create table forgotten (n int)');
  const connection = await pool.getConnection();
  await connection.beginTransaction();
  await connection.query('insert into forgotten values (1)');
  connection.release();
  expect((await pool.query('select n from forgotten'))[0]).toEqual([]);
  await pool.end();
});
