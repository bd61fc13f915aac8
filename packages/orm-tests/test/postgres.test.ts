import { Pool } from '@pool/pg/compat';
import { adminQuery, sharedDatabase, startPostgres } from '@pool/testbed';
import { PrismaPg } from '@prisma/adapter-pg';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import stock from 'pg';
import { expect, it, onTestFinished } from 'vitest';
import { describeOrms } from './orm-suite.js';
import { ON_POSTGRES, prisma } from './orms.js';
import { generatePrismaClient } from './prisma-client.js';
import { eventually } from './watch.js';

const PrismaClient = await generatePrismaClient();

describeOrms([...ON_POSTGRES, prisma(PrismaClient)], {
  start: startPostgres,
  backendSql: 'select pg_backend_pid() as id',
  killSql: (id) => `select pg_terminate_backend(${id})`,
  manyRowsSql: "select id, repeat('x', 2000) as label from generate_series(1, 90000) as id",
  tenants: {
    schema: [
      "create table notes as select 't' || n as owner from generate_series(0, 2) n",
      'create role tenant; grant select on notes to tenant; alter table notes enable row level security',
      "create policy own on notes using (owner = current_setting('app.tenant'))",
    ],
    rowsWithoutTenant: 3,
    settings: (owner) => ({ role: 'tenant', 'app.tenant': owner }),
  },
});

// These two call pool.query with type parsers of their own, so their reads are prepared and batched.
it.each([
  {
    name: 'Drizzle',
    reader(pool) {
      const db = drizzle({ client: pool });
      return async (id) => (await db.execute(sql`select * from typed where id = ${id}`)).rows;
    },
  },
  {
    name: 'Prisma',
    reader(pool) {
      const db = new PrismaClient({ adapter: new PrismaPg(pool) });
      return (id) => db.$queryRaw`select * from typed where id = ${id}`;
    },
  },
])('$name reads the same values in batches as on pg.Pool', async ({ reader }) => {
  const connectionString = await sharedDatabase('postgres');
  await adminQuery(
    connectionString,
    `create table typed as select id, id * 9007199254740::int8 as big, id / 3.0 as exact, now() as moment,
       current_date + id as day, jsonb_build_object('id', id) as doc, array[id, null] as list, 'ab'::bytea as bytes
     from generate_series(0, 39) as id;
     alter table typed add primary key (id)`,
  );
  const pools = [new stock.Pool({ connectionString }), new Pool({ connectionString, max: 2 })];
  onTestFinished(() => Promise.all(pools.map((pool) => pool.end())));
  const [onStock, onOurs] = pools.map(reader);
  const readAll = (read) => Promise.all(Array.from({ length: 40 }, (_, id) => read(id)));

  const expected = await readAll(onStock);
  const rounds = [];
  await eventually(async () => {
    rounds.push(await readAll(onOurs));
    expect(pools[1].corePool.stats().batchedReads).toBeGreaterThan(0);
  });
  expect(expected.flat()).toHaveLength(40);
  for (const round of rounds) expect(round).toEqual(expected);
});
