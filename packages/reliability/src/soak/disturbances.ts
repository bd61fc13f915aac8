import { setTimeout as sleep } from 'node:timers/promises';
import type { FaultProxy } from '@pool/conformance';
import type { Pool } from '@pool/core';
import { adminQuery } from '@pool/testbed';
import type { Database, Server } from '../databases.js';
import { holdsWithin } from '../waiting.js';
import type { Random } from './random.js';

export const CALLERS = 200;
const PATIENCE_MS = 10_000;

export interface Site {
  readonly database: Database;
  readonly server: Server;
  /** The pool's login, without the proxy. */
  readonly url: string;
  readonly proxy: FaultProxy;
  readonly pool: Pool;
}

/** Resolves to whether the pool was seen to be hit. */
type Disturbance = (site: Site, random: Random) => Promise<boolean>;

async function losesConnection(pool: Pool, cause: () => unknown): Promise<boolean> {
  let lost = false;
  const listener = ({ error }: { error?: unknown }) => (lost ||= error !== undefined);
  pool.on('evict', listener);
  await cause();
  await holdsWithin(PATIENCE_MS, () => lost);
  pool.off('evict', listener);
  return lost;
}

async function resize(pool: Pool, max: number, isReached: (total: number) => boolean): Promise<boolean> {
  const before = pool.stats().max;
  pool.configure({ max });
  const reached = await holdsWithin(PATIENCE_MS, () => isReached(pool.stats().total));
  await sleep(100);
  pool.configure({ max: before });
  return reached;
}

export const DISTURBANCES: Record<string, Disturbance> = {
  kill: ({ database, pool, url }, random) => {
    const victims = random.between(2, 6);
    return losesConnection(pool, async () => {
      const sessions = await adminQuery<{ n: number }>(url, database.otherSessions);
      // A session may have ended by itself since it was listed.
      await Promise.allSettled(sessions.slice(0, victims).map(({ n }) => adminQuery(url, database.kill(n))));
    });
  },
  cut: ({ pool, proxy }) => losesConnection(pool, () => proxy.reset()),
  'lost reply': ({ pool, proxy }) =>
    losesConnection(pool, async () => {
      for (let replies = 0; replies < 8; replies++) {
        proxy.loseNextReply();
        await sleep(25);
      }
    }),
  async 'black hole'({ pool, proxy }, random) {
    proxy.blackHole();
    await sleep(random.between(200, 600));
    const { acquired } = pool.stats();
    await sleep(50);
    const stalled = pool.stats().acquired === acquired;
    proxy.restore();
    return stalled;
  },
  restart: ({ pool, server }, random) =>
    losesConnection(pool, () => server.halt({ crash: random.percent(50) }).then(() => server.start())),
  shrink({ pool }, random) {
    const max = random.between(1, 5);
    return resize(pool, max, (total) => total <= max);
  },
  grow({ pool }, random) {
    const { max } = pool.stats();
    return resize(pool, max + random.between(2, 10), (total) => total > max);
  },
  async suspend({ pool }) {
    pool.suspend();
    const drained = await holdsWithin(PATIENCE_MS, () => {
      const { active, waiting } = pool.stats();
      return active === 0 && waiting === CALLERS;
    });
    pool.softEvict();
    pool.resume();
    return drained;
  },
};
