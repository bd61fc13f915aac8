// What every runtime must be able to do: smoke.mjs pg|mysql2
import { createPool, sql } from '@pool/core';
import process from 'node:process';

const name = process.argv[2];
const url = process.env.DATABASE_URL;
const numbers = (rows) => rows.map(({ n }) => n);
const codeOf = (promise) => promise.catch(({ code }) => code);

const pool = createPool((await import(`@pool/${name}`))[`${name}Driver`](url), { max: 2 });
const echo = async (_, n) => (await pool.query(sql`select lower(${`n${n}`}) as text`)).rows[0].text;
const answers = await Promise.all(Array.from({ length: 500 }, echo));

await pool.query('create table numbers (n int)');
await pool.transaction((tx) => tx.query(sql`insert into numbers values (${1})`));
await pool.transaction(() => pool.query('insert into numbers values (2)'), { ambient: true, rollback: true });
const stored = numbers((await pool.query('select n from numbers')).rows);
const streamed = [];
for await (const { n } of pool.stream('select n from numbers')) streamed.push(n);

const sleep = name === 'pg' ? 'select pg_sleep(60)' : 'select sleep(60)';
const slowQuery = await codeOf(pool.query(sleep, [], { timeoutMs: 200 }));
const leases = [await pool.acquire(), await pool.acquire()];
const fullPool = await codeOf(pool.acquire({ timeoutMs: 50 }));
for (const lease of leases) lease.release();
await pool.close();

const { default: compat } = await import(name === 'pg' ? '@pool/pg/compat' : '@pool/mysql2/compat/promise');
const standIn = name === 'pg' ? new compat.Pool({ connectionString: url }) : compat.createPool(url);
const result = await standIn.query('select n from numbers');
await standIn.end();

const wrongAnswers = answers.filter((text, n) => text !== `n${n}`).length;
const dropIn = numbers(result.rows ?? result[0]);
console.log(JSON.stringify({ wrongAnswers, stored, streamed, slowQuery, fullPool, dropIn }));
