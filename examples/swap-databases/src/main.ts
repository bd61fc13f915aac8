import { createPool, sql, type Pool } from '@pool/core';
import { mssqlDriver } from '@pool/mssql';
import { mysql2Driver } from '@pool/mysql2';
import { pgDriver } from '@pool/pg';

// The only lines that know which database this is. A program for one database names just its driver.
const url = process.env.DATABASE_URL;
function poolForUrl(): Pool {
  if (/^\W*(mysql|mariadb)/i.test(url ?? '')) return createPool(mysql2Driver(url));
  if (/^\W*(mssql|sqlserver)/i.test(url ?? '')) return createPool(mssqlDriver(url));
  return createPool(pgDriver(url));
}

await using pool = poolForUrl();
await pool.ready();

async function transfer(from: string, to: string, amount: number): Promise<void> {
  await pool.transaction(async (tx) => {
    await tx.query(sql`update example_accounts set balance = balance + ${amount} where name = ${to}`);
    const { rowCount } = await tx.query(
      sql`update example_accounts set balance = balance - ${amount} where name = ${from} and balance >= ${amount}`,
    );
    // Throwing rolls the first update back.
    if (rowCount === 0) throw new RangeError(`${from} cannot pay ${amount}`);
  });
}

await pool.query(sql`create table example_accounts (name varchar(40) primary key, balance integer not null)`);
try {
  const accounts = ['Ada', "O'Neil"].map((name) => sql`(${name}, ${100})`);
  await pool.query(sql`insert into example_accounts (name, balance) values ${sql.join(accounts)}`);

  await Promise.all([10, 20, 30].map((amount) => transfer('Ada', "O'Neil", amount)));
  await transfer('Ada', "O'Neil", 500).catch((error: unknown) => {
    if (!(error instanceof RangeError)) throw error;
    console.log(`Refused: ${error.message}`);
  });

  const { rows } = await pool.query<{ name: string; balance: number }>(
    sql`select name, balance from example_accounts order by name`,
  );
  for (const { name, balance } of rows) console.log(`${name} has ${balance}`);
} finally {
  await pool.query(sql`drop table example_accounts`);
}
