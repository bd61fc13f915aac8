// One everyday program, on the stock pool and on the drop-in. CI runs it on old versions of pg too.
import compat from '@pool/pg/compat';
import { sharedDatabase } from '@pool/testbed';
import stock from 'pg';
import Cursor from 'pg-cursor';
import { expect, test } from 'vitest';

async function program(pg) {
  const pool = new pg.Pool({ connectionString: await sharedDatabase('postgres'), max: 2 });
  pool.on('connect', (client) => client.query("set app.mark = 'set up'"));
  await pool.query('create table items (id int primary key, doc jsonb)');
  const client = await pool.connect();
  await client.query('begin');
  for (let id = 0; id < 20; id++) await client.query('insert into items values ($1, $2)', [id, { id }]);
  await client.query('commit');
  const cursor = client.query(new Cursor('select id from items order by id'));
  const firstRows = await cursor.read(2);
  await cursor.close();
  client.release();

  const read = (_, id) => pool.query('select * from items where id = $1', [id % 21]);
  const reads = await Promise.all(Array.from({ length: 300 }, read));
  const failure = await pool.query('insert into items values (1)').catch((error) => error);
  const seen = {
    firstRows,
    reads: reads.map(({ rows, rowCount, command, fields }) => [rows, rowCount, command, fields[1].name]),
    failure: [failure.code, failure instanceof stock.DatabaseError],
    named: (await pool.query({ name: 'one', text: 'select $1::int', values: [1], rowMode: 'array' })).rows,
    mark: await new Promise((resolve) => pool.query('show app.mark', (_, result) => resolve(result.rows))),
    waiting: pool.waitingCount,
  };
  await pool.end();
  return seen;
}

test('an everyday program sees what it sees on pg.Pool', async () => {
  expect(await program(compat)).toEqual(await program(stock));
});

test('a transaction that was left open does not reach the next borrower', async () => {
  const pool = new compat.Pool({ connectionString: await sharedDatabase('postgres'), max: 1 });
  const client = await pool.connect();
  await client.query('begin; create table forgotten ()');
  client.release();
  expect((await pool.query("select to_regclass('forgotten') as found")).rows).toEqual([{ found: null }]);
  await pool.end();
});
