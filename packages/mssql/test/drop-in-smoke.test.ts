// One everyday program, on the stock pool and on the drop-in. CI runs it on old versions of mssql too.
import compat from '@pool/mssql/compat';
import { sharedDatabase } from '@pool/testbed';
import stock from 'mssql';
import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { resolveConfig } from '../src/config.js';

async function program(sql) {
  const config = resolveConfig(await sharedDatabase('mssql'));
  const pool = await new sql.ConnectionPool({ ...config, pool: { max: 2 } }).connect();
  const items = `items_${randomBytes(4).toString('hex')}`;
  await pool.query(`create table ${items} (id int primary key)`);
  for (const [id, end] of ['commit', 'rollback', 'commit'].entries()) {
    const transaction = await pool.transaction().begin();
    await transaction.request().input('id', sql.Int, id).query(`insert into ${items} (id) values (@id)`);
    await transaction[end]();
  }
  const read = (_, id) =>
    pool
      .request()
      .input('id', id % 3)
      .query(`select id from ${items} where id = @id`);
  const reads = await Promise.all(Array.from({ length: 30 }, read));
  const seen = {
    reads: reads.map(({ recordset }) => [...recordset]),
    failure: await pool.query('select * from no_such_table').catch(({ code, number }) => [code, number]),
    tagged: [...(await pool.query`select ${'é'} as text`).recordset],
  };
  await pool.query(`drop table ${items}`);
  await pool.close();
  return seen;
}

test("an everyday program sees what it sees on mssql's pool", async () => {
  expect(await program(compat)).toEqual(await program(stock));
});
