import { setTimeout as sleep } from 'node:timers/promises';
import type { FaultProxy } from '@pool/conformance';
import { sql, type Lease, type LeaseInfo, type Pool } from '@pool/core';
import type { Load } from './load.js';
import type { View } from './view.js';

const CALLERS = 40;
const PATIENCE_MS = 20_000;

export interface Stage {
  pool: Pool;
  proxy: FaultProxy;
  load: Load;
  view: View;
}

export const scenes = [underLoad, leak, outage, maintenance];

async function underLoad({ pool, load, view }: Stage): Promise<void> {
  view.heading('1. Load');
  for (const callers of [4, CALLERS - 4]) {
    load.add(callers);
    await sleep(1500);
    view.say(`${callers} callers join, and the pool grows to ${pool.stats().total} connections.`);
  }
  await sleep(1000);
}

async function leak({ pool, view }: Stage): Promise<void> {
  view.heading('2. A leak');
  const reports: LeaseInfo[] = [];
  pool.on('leak', (report) => reports.push(report));
  pool.configure({ leakThresholdMs: 1500 });
  view.say('One caller forgets to release its lease.');

  const lease = await forgetToRelease(pool);
  await until('the leak is reported', () => reports.length > 0);
  for (const { connectionId, ageMs, lastStatement, callSite } of reports) {
    view.say(`Caught: connection ${connectionId}, held for ${ageMs} ms, last ran "${lastStatement ?? ''}"`);
    view.say(`Borrowed ${callSite?.split('\n')[0]?.trim() ?? 'before call sites were recorded'}`);
  }
  await sleep(1500);
  lease.release();
  pool.configure({ leakThresholdMs: 60_000 });
}

async function forgetToRelease(pool: Pool): Promise<Lease> {
  const lease = await pool.acquire();
  await lease.query(sql`select ${'a private value'} as forgotten`);
  return lease;
}

async function outage({ pool, proxy, load, view }: Stage): Promise<void> {
  view.heading('3. An outage');
  view.say("The demo's own proxy cuts every link and refuses new ones.");
  load.linksBeingCut = true;
  proxy.refuse();
  proxy.reset();
  await until('every caller waits', () => pool.stats().waiting === CALLERS && pool.stats().total === 0);
  load.linksBeingCut = false;
  view.say(`Statements cut off in flight, whose callers ask again: ${load.interrupted}.`);
  view.say(`health() says "${(await pool.health()).status}". All ${CALLERS} callers wait.`);
  await sleep(2000);

  const { answered } = load;
  const restoredAt = performance.now();
  proxy.restore();
  await until('the pool recovers', () => load.answered > answered);
  view.say(`The network is back, and answers resume ${Math.round(performance.now() - restoredAt)} ms later.`);
  await sleep(2000);
}

async function maintenance({ pool, load, view }: Stage): Promise<void> {
  view.heading('4. Suspend, reconfigure, soft-evict, resume');
  pool.suspend();
  await until('every caller is held', () => pool.stats().waiting === CALLERS && pool.stats().active === 0);
  view.say(`suspend() holds ${pool.stats().waiting} callers.`);
  await sleep(1000);

  pool.configure({ max: 6 });
  await sleep(1000);
  view.say(`configure({ max: 6 }) leaves ${pool.stats().total} connections.`);

  const { evicted } = pool.stats();
  pool.softEvict();
  await sleep(1000);
  view.say(`softEvict() closes ${pool.stats().evicted - evicted} of them.`);

  const { answered } = load;
  pool.resume();
  await until('the callers are served', () => load.answered >= answered + CALLERS);
  view.say(`resume() serves the callers on ${pool.stats().total} new connections.`);
  await sleep(1500);
}

async function until(what: string, holds: () => boolean): Promise<void> {
  const deadline = performance.now() + PATIENCE_MS;
  while (!holds()) {
    if (performance.now() > deadline) throw new Error(`Waited ${PATIENCE_MS} ms in vain until ${what}.`);
    await sleep(10);
  }
}
