import { setTimeout as sleep } from 'node:timers/promises';
import type { PoolOptions } from '@pool/core';
import { adminQuery } from '@pool/testbed';
import { endingWithin, holdsWithin } from '../waiting.js';
import { Bank } from './bank.js';
import { CALLERS, disturbancesFor } from './disturbances.js';
import type { Findings } from './invariants.js';
import type { Account, Transfer } from './ledger.js';
import { Random } from './random.js';
import type { Sabotage } from './sabotage.js';
import { onSite, type Layout, type Site } from './site.js';

/** Longer than the default acquire timeout, so a caller that is still busy by then hangs. */
const PATIENCE_MS = 45_000;
/** The pool batches a read once it has measured it as quick, which takes a while on a busy machine. */
const WAIT_FOR_BATCH_MS = 10_000;

async function reusesOnMysql({ url }: Site): Promise<number> {
  const rows = await adminQuery(url, "show global status like 'Com_stmt_%'");
  const count = (name: string) => Number(rows.find((row) => row.Variable_name === `Com_stmt_${name}`)?.Value);
  return Math.max(0, count('execute') - count('prepare'));
}

/** How often the server has run a prepared statement again. PostgreSQL tells a session only of its own. */
const COUNT_REUSES = {
  async postgres({ pool }: Site) {
    const { rows } = await pool.query(`select sum(generic_plans + custom_plans - 1) as n
      from pg_prepared_statements where statement like '%from ' || 'accounts%'`);
    return Number(rows[0]?.n ?? 0);
  },
  mysql: reusesOnMysql,
  mariadb: reusesOnMysql,
};

export type SoakDatabase = keyof typeof COUNT_REUSES;

export interface Plan extends Layout {
  database: SoakDatabase;
  seed: number;
  seconds: number;
  sabotages: Sabotage[];
}

export function soak(plan: Plan): Promise<Findings> {
  const options = plan.sabotages.reduce<PoolOptions>((all, { options }) => ({ ...all, ...options }), {});
  return onSite(plan, options, (site) => exercise(site, plan));
}

async function exercise(site: Site, plan: Plan): Promise<Findings> {
  const { cluster, database, pool, proxy, url } = site;
  const random = new Random(plan.seed);
  const bank = new Bank(cluster ?? pool, database, site.ownsSessions);
  const disturbances = disturbancesFor(site);
  const callers = Array.from({ length: CALLERS }, () => random.fork());
  const hits = new Map(Object.keys(disturbances).map((name) => [name, 0]));
  const heapBytes: number[] = [];
  const isDirect = plan.pgbouncer === undefined && !plan.cluster;
  let reuses = 0;

  const endsAt = performance.now() + plan.seconds * 1000;
  // The first two rounds warm the heap up, so there are at least three.
  while (heapBytes.length < 3 || performance.now() < endsAt) {
    await whileServing(bank, callers, async () => {
      for (const [name, disturb] of random.shuffled(Object.entries(disturbances))) {
        bank.readPercent = random.percent(30) ? 99 : 70;
        await sleep(random.between(100, 300));
        if (await disturb(site, random)) hits.set(name, (hits.get(name) ?? 0) + 1);
        await awaitService(bank);
      }
      // A reset may empty a connection's cache, and a write ends a batch, so the round ends with reads alone.
      bank.readPercent = 100;
      const enoughReads = bank.reads + 2000;
      await holdsWithin(PATIENCE_MS, () => bank.reads >= enoughReads);
      if (isDirect) await holdsWithin(WAIT_FOR_BATCH_MS, () => pool.stats().batches > 0);
    });
    if (isDirect) reuses += await COUNT_REUSES[plan.database](site);
    for (const sabotage of plan.sabotages) await sabotage.afterRound?.(site, bank);
    heapBytes.push(liveHeapBytes());
  }

  await holdsWithin(5000, () => pool.stats().active === 0);
  const stats = pool.stats();
  const clusterStats = cluster?.stats();
  await (cluster ?? pool).close({ timeoutMs: 5000 });
  let leftoverSessions = 0;
  await holdsWithin(5000, async () => {
    // PgBouncer keeps its own sessions, so there the pool's links are counted.
    leftoverSessions = plan.pgbouncer ? proxy.open : (await adminQuery(url, database.otherSessions)).length;
    return leftoverSessions === 0;
  });
  const audit = bank.ledger.audit(
    await adminQuery<Account>(url, 'select * from accounts'),
    await adminQuery<Transfer>(url, 'select * from transfers'),
  );
  return { audit, bank, clusterStats, heapBytes, hits, isDirect, leftoverSessions, reuses, stats };
}

async function whileServing(bank: Bank, callers: Random[], during: () => Promise<void>): Promise<void> {
  let serving = true;
  const finished = callers.map(async (random, caller) => {
    // A call that is refused at once must not starve the event loop.
    while (serving) if (!(await bank.serve(caller, random))) await sleep(5);
  });
  try {
    await during();
  } finally {
    serving = false;
  }
  if ((await endingWithin(PATIENCE_MS, Promise.all(finished))).state !== 'resolved')
    throw new Error(`Some callers still had no answer after ${PATIENCE_MS} ms.`);
}

async function awaitService(bank: Bank): Promise<void> {
  const enoughReads = bank.reads + 50;
  if (!(await holdsWithin(PATIENCE_MS, () => bank.reads >= enoughReads)))
    throw new Error(`The pool did not serve again within ${PATIENCE_MS} ms.`);
}

function liveHeapBytes(): number {
  if (globalThis.gc === undefined)
    throw new Error('The soak needs --expose-gc: start it with "npm run soak".');
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}
