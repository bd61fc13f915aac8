import { setTimeout as sleep } from 'node:timers/promises';
import type { Pool } from '@pool/core';
import { adminQuery, type ReplicaSet, type Server } from '@pool/testbed';
import { holdsWithin } from '../waiting.js';
import { holdersView } from './bank.js';
import type { Random } from './random.js';
import type { ResetFault } from './reset-faults.js';
import type { Site } from './site.js';

export const CALLERS = 200;
const PATIENCE_MS = 10_000;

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

function spoilsResets(fault: ResetFault): Disturbance {
  return async ({ pool, resets }) => {
    // So that a round does not wait 5 s for a reset that hangs.
    if (fault === 'hangs') pool.configure({ validationTimeoutMs: 1000 });
    const spoil = () => holdsWithin(PATIENCE_MS, resets.spoilNext(3, fault));
    const hit = await (fault === 'late' ? spoil() : losesConnection(pool, spoil));
    pool.configure({ validationTimeoutMs: 5000 });
    return hit;
  };
}

/** Those that can be staged on the site. */
export function disturbancesFor({ cluster, ownsSessions }: Site): Record<string, Disturbance> {
  return { ...EVERYWHERE, ...(ownsSessions && ON_OWN_SESSIONS), ...(cluster && ON_CLUSTERS) };
}

const ON_OWN_SESSIONS: Record<string, Disturbance> = {
  /** Another client makes a view set a tenant for its readers, for a while. */
  async 'hidden change'({ database, pool, url }) {
    await adminQuery(url, holdersView('enter_tenant() is not null'));
    const isPlanted = async () => {
      await using lease = await pool.acquire();
      await lease.query('select id from holders where id = 1');
      return Boolean((await lease.query(`select ${database.tenant} as tenant`)).rows[0]?.tenant);
    };
    const hit = await holdsWithin(PATIENCE_MS, () => isPlanted().catch(() => false));
    await sleep(400);
    await adminQuery(url, holdersView('true'));
    return hit;
  },
  'failing reset': spoilsResets('fails'),
  'late reset': spoilsResets('late'),
  'hanging reset': spoilsResets('hangs'),
};

function onReplica(
  state: string,
  upset: (set: ReplicaSet, replica: Server) => Promise<() => Promise<void>>,
): Disturbance {
  return async ({ cluster, replicaSet }, random) => {
    const at = random.between(0, 1);
    const replica = replicaSet?.replicas[at];
    if (!replicaSet || !replica) return false;
    const mend = await upset(replicaSet, replica);
    const hit = await holdsWithin(PATIENCE_MS, () => cluster?.stats().replicas[at]?.state === state);
    await mend();
    return hit;
  };
}

const ON_CLUSTERS: Record<string, Disturbance> = {
  'lagging replica': onReplica('behind', (set, replica) =>
    set.pause(replica).then(() => () => set.resume(replica)),
  ),
  'crashed replica': onReplica('down', (_, replica) =>
    replica.halt({ crash: true }).then(() => () => replica.start()),
  ),
};

const EVERYWHERE: Record<string, Disturbance> = {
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
  async suspend({ cluster, pool }) {
    pool.suspend();
    const drained = await holdsWithin(PATIENCE_MS, () => {
      const { active, waiting } = pool.stats();
      // Some of a cluster's callers wait for the primary's position, outside its queue.
      return active === 0 && (cluster ? waiting > 0 : waiting === CALLERS);
    });
    pool.softEvict();
    pool.resume();
    return drained;
  },
};
