import { createPool } from '@pool/mysql2/compat/promise';
import { sharedDatabase } from '@pool/testbed';
import { expect, onTestFinished, test } from 'vitest';

test("a lone BEGIN rejects on a drop-in with an 'acquire' listener too", async () => {
  const pool = createPool({ uri: await sharedDatabase('mysql'), connectionLimit: 1 });
  onTestFinished(() => pool.end());
  pool.on('acquire', () => undefined);
  await expect(pool.query('begin')).rejects.toMatchObject({ code: 'POOL_SESSION_STATEMENT' });
  expect((await pool.query('select 1 as n'))[0]).toEqual([{ n: 1 }]);
});

test("a 'connection' listener may return the query that it sends", async () => {
  const pool = createPool({ uri: await sharedDatabase('mysql'), connectionLimit: 1 });
  onTestFinished(() => pool.end());
  pool.on('connection', (connection) => connection.query('set @a = 1'));
  expect((await pool.query('select @a as a'))[0]).toEqual([{ a: 1 }]);
});
