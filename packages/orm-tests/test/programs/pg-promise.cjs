/* eslint-disable @typescript-eslint/no-require-imports -- a CommonJS program */
const pgp = require('pg-promise')({ schema: 'pg_catalog' });

async function main() {
  pgp.pg.types.setTypeParser(20, BigInt);
  pgp.pg.defaults.application_name = 'own copy';
  const db = pgp(process.env.DATABASE_URL);
  const text = "select 1::int8 as n, current_setting('application_name') as name, current_schema() as schema";
  const rows = [await db.one(text), await db.tx((tx) => tx.one(text)), (await db.$pool.query(text)).rows[0]];
  const killed = await db.one('select pg_terminate_backend(pg_backend_pid())').catch(({ code }) => code);
  rows.push(await db.one(text));
  const pooled = db.$pool.corePool.stats().acquired > 0;
  await db.$pool.end();
  const seen = [
    ...new Set(rows.map(({ n, name, schema }, at) => [typeof n, name, at === 2 || schema].join())),
  ];
  console.log(JSON.stringify({ seen, killed, pooled, ownCopy: pgp.pg.Client !== require('pg').Client }));
}
void main();
