import { createRequire } from 'node:module';
import { Pool as CompatPool } from '@pool/pg/compat';
import mysql, { createPool } from 'mysql2';
import { createPool as createPromisePool } from 'mysql2/promise';
import pg, { Pool } from 'pg';

const require = createRequire(import.meta.url);
class Own extends Pool {}
const pools = [
  ...[Pool, pg.Pool, require('pg').Pool, Own, CompatPool].map((Class) => new Class()),
  ...[createPool, mysql.createPool, require('mysql2').createPool].map((create) => create({})),
  ...[createPromisePool, require('mysql2/promise').createPool, mysql.createPoolPromise].map((create) =>
    create({}),
  ),
];
console.log(
  JSON.stringify({
    stock: pools.filter((pool) => !pool.corePool).length,
    instances: [new CompatPool() instanceof Pool, new Pool() instanceof Own, {} instanceof Pool],
  }),
);
