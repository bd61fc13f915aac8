import { promisify } from 'node:util';
import { adminQuery, startPostgres } from '@pool/testbed';
import { Logger } from 'graphile-worker';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { sessionStoreOnPg } from '../src/recipes/connect-pg-simple.js';
import { graphileWorkerOnPg } from '../src/recipes/graphile-worker.js';
import { eventually, forbidWarnings } from './watch.js';

let server;
beforeAll(async () => void (server = await startPostgres()));
afterAll(() => server?.stop());
forbidWarnings();

const noJobIsLeft = async () =>
  expect(await adminQuery(server.url, 'table graphile_worker.jobs')).toEqual([]);
const LISTENERS = "select pid from pg_stat_activity where state = 'idle' and query like 'LISTEN%'";
const serverHasListener = async () => expect(await adminQuery(server.url, LISTENERS)).toHaveLength(1);

/** It polls too seldom to matter, so a job that runs was announced through LISTEN. */
async function startWorker(poolOptions) {
  const done = [];
  const complaints = [];
  const logger = new Logger(() => (level, message) => {
    if (level === 'error' || level === 'warning') complaints.push(message);
  });
  const { pool, runner } = await graphileWorkerOnPg(
    { connectionString: server.url, max: 4, poolOptions },
    { taskList: { note: (id) => void done.push(id) }, logger, noHandleSignals: true, pollInterval: 600_000 },
  );
  const listeners = () => pool.corePool.stats({ leases: true }).leases.filter((lease) => lease.longLived);
  await eventually(() => expect(listeners()).toHaveLength(1));
  return {
    pool,
    complaints,
    listeners,
    async runJob(id) {
      await eventually(serverHasListener);
      await runner.addJob('note', id);
      await eventually(() => expect(done).toContainEqual(id));
    },
    async stop() {
      await runner.stop();
      await pool.end();
    },
  };
}

it.each(['auto', 'always'])(
  "graphile-worker's named statements work with sessionReset %s",
  async (sessionReset) => {
    const worker = await startWorker({ sessionReset });
    for (let id = 0; id < 6; id++) await worker.runJob({ id });
    await eventually(noJobIsLeft);
    expect(worker.pool.corePool.stats().evicted).toBe(0);
    await worker.stop();
    expect(worker.complaints).toEqual([]);
  },
);

it("graphile-worker's LISTEN lease is no leak, and outlives maxLifetimeMs", async () => {
  const worker = await startWorker();
  const { corePool } = worker.pool;
  const [{ connectionId }] = worker.listeners();
  const leaked = [];
  corePool.on('leak', (lease) => leaked.push(lease.connectionId));
  corePool.configure({ leakThresholdMs: 200, maxLifetimeMs: 200 });
  // A younger lease that does get reported shows that the detector has looked.
  const control = await corePool.acquire();
  await eventually(() => expect(leaked).not.toEqual([]));
  control.release();

  await worker.runJob({ id: 'late' });
  expect(worker.listeners()).toMatchObject([{ connectionId }]);
  expect(leaked).not.toContain(connectionId);
  await worker.stop();
});

it('graphile-worker listens again after a server restart', async () => {
  const silenced = vi.spyOn(console, 'error').mockReturnValue();
  onTestFinished(() => silenced.mockRestore());
  const worker = await startWorker();
  // graphile-worker caches the outcome of its first query, even a failure, so the restart must come later.
  await worker.runJob({ id: 'before' });
  await eventually(noJobIsLeft);
  const [before] = worker.listeners();
  await server.restart();
  await eventually(() => expect(worker.listeners()[0]?.connectionId).toBeGreaterThan(before.connectionId));
  await worker.runJob({ id: 'after' });
  await worker.stop();
});

it('connect-pg-simple keeps sessions, across a server restart', async () => {
  const { pool, store } = sessionStoreOnPg({ connectionString: server.url, max: 2 });
  const call = (method, ...args) => promisify(store[method]).apply(store, args);
  const sessions = Array.from({ length: 20 }, (_, user) => ({ cookie: { maxAge: 600_000 }, user }));
  await Promise.all(sessions.map((session) => call('set', `s${session.user}`, session)));
  expect(pool.corePool.stats().acquired).toBeGreaterThanOrEqual(20);

  await server.restart();
  expect(await Promise.all(sessions.map(({ user }) => call('get', `s${user}`)))).toEqual(sessions);
  await call('destroy', 's0');
  expect(await call('get', 's0')).toBeFalsy();
  await store.close();
  await pool.end();
});
