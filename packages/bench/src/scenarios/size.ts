import type { Opener, Reader } from '../clients/client.js';
import { cycle, poolWithoutIo } from '../clients/no-io.js';
import { onPostgres, withText } from '../clients/ours.js';
import { openPgPool, pgText, stockPg } from '../clients/postgres.js';
import { expectEqual } from '../dataset.js';
import { underLoad } from '../measure/load.js';
import { quantile } from '../metrics.js';
import { onBothLinks, OURS, parity, times, type Contestant, type Scenario } from '../scenario.js';

const FEW_POOLS = `${OURS} (10 pools)`;
const FEW_TABLES = `${OURS} (10 tables)`;
const TABLES_PER_TRANSACTION = 1000;
const LITERALS = 10_000;

/** One caller borrows from the first `busy` pools in turn. */
function onBudget(pools: number, max: number, busy: number): Contestant {
  return async () => {
    const budget = (await import('@pool/core')).createBudget({ max });
    const all = await Promise.all(Array.from({ length: pools }, () => poolWithoutIo({ budget })));
    for (const pool of all) (await pool.acquire()).release();
    let turn = 0;
    const work = cycle(
      () => (all[turn++ % busy] as (typeof all)[number]).acquire(),
      (lease) => lease.release(),
    );
    return underLoad(1, { ...work, sampleEvery: 101 });
  };
}

function budgets(name: string, what: string, max: number, busy: (pools: number) => number): Scenario {
  return {
    name,
    title: `Borrows among 1,000 pools on a budget of ${max}, with no I/O: ${what}`,
    group: 'scale',
    contestants: { [OURS]: onBudget(1000, max, busy(1000)), [FEW_POOLS]: onBudget(10, max, busy(10)) },
    targets: [times(0.8, FEW_POOLS)],
  };
}

async function databaseWith(tables: number, url: string): Promise<string> {
  const name = `tables_${tables}`;
  const own = Object.assign(new URL(url), { pathname: name }).href;
  const [admin, pool] = [await openPgPool(stockPg, url), await openPgPool(stockPg, own)];
  if ((await admin.query('select from pg_database where datname = $1', [name])).rowCount === 0) {
    await admin.query(`create database ${name}`);
    for (let first = 1; first <= tables; first += TABLES_PER_TRANSACTION) {
      const last = Math.min(tables, first + TABLES_PER_TRANSACTION - 1);
      await pool.query(`do $$ begin for n in ${first}..${last} loop
        execute format('create table t%s (id int)', n); end loop; end $$`);
    }
  }
  await Promise.all([admin.end(), pool.end()]);
  return own;
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

function amongTables(tables: number): Contestant {
  return async (server) => {
    const url = await databaseWith(tables, server);
    return async () => {
      const [first, ddl]: [number[], number[]] = [[], []];
      for (let run = 0; run < 5; run++) {
        const pool = await onPostgres(url);
        const read = () => pool.query('select id from t1 where id = $1', [1]);
        first.push(await timed(read));
        const migrate = async () => {
          await pool.query('create table added (id int)');
          await pool.query('drop table added');
          await read();
        };
        ddl.push(await timed(migrate));
        await pool.close();
      }
      return { firstQueryMs: quantile(first, 0.5), ddlMs: quantile(ddl, 0.5) };
    };
  };
}

function hugeStatement(open: Opener<Reader>): Contestant {
  return async (url) => {
    const client = await open(url);
    const literals = Array.from({ length: LITERALS }, () => `'${'x'.repeat(10_000)}'`).join();
    let n = 0;
    return async () => {
      const run = client.statement(`select cardinality(array[${literals}]) as found, ${n++} as n`);
      const ms = await timed(async () => {
        expectEqual((client.rows(await run([]))[0] as { found: number }).found, LITERALS, 'count');
      });
      return { perSecond: 1000 / ms, p50Ms: ms, rssMb: process.memoryUsage.rss() / 2 ** 20 };
    };
  };
}

const common = { group: 'scale', server: 'postgres', fixedWork: true } as const;

export const SIZE: Scenario[] = [
  budgets('budget-steady', 'ten are busy', 50, () => 10),
  budgets('budget-moving', "each takes another's slot", 5, (pools) => pools),
  ...onBothLinks({
    ...common,
    name: 'pg-huge-statement',
    title: 'a 100 MB statement',
    contestants: { [OURS]: hugeStatement(withText(onPostgres)), 'pg.Pool': hugeStatement(pgText(stockPg)) },
    targets: [parity('pg.Pool')],
    roundsFactor: 0.6,
    warmUpRounds: 0,
  }),
  ...onBothLinks({
    ...common,
    name: 'pg-tables',
    title: "a new pool's first query, and DDL followed by a query, among 20,000 tables",
    contestants: { [OURS]: amongTables(20_000), [FEW_TABLES]: amongTables(10) },
    targets: (['firstQueryMs', 'ddlMs'] as const).map((metric) => ({
      metric,
      atMost: 1.2,
      against: [FEW_TABLES],
    })),
  }),
];
