import { createRequire } from 'node:module';
import { promisify } from 'node:util';
import { expectEqual, expectUsers, idFor } from '../dataset.js';
import { CONNECTIONS } from '../scenario.js';
import type { Consumer } from './orms.js';
import { openPgPool, stockPg, type PgModule } from './postgres.js';

/** Notifications reach a whole database, so in a shared one the resting contestant would work too. */
async function ownDatabase(url: string): Promise<string> {
  const name = `jobs_${process.pid}`;
  const admin = await openPgPool(stockPg, url);
  await admin.query(`create database ${name}`);
  await admin.end();
  return new URL(`/${name}`, url).href;
}

/** An operation adds a job, and ends when a worker runs it. */
export const graphileWorker: Consumer<PgModule> = async (module, url) => {
  const { Logger, run } = await import('graphile-worker');
  const waiting = new Map<number, (n: number) => void>();
  const pgPool = await openPgPool(module, await ownDatabase(url));
  pgPool.on('error', console.error).on('connect', (client) => client.on('error', console.error));
  const runner = await run({
    pgPool,
    concurrency: CONNECTIONS,
    noHandleSignals: true,
    logger: new Logger(() => (level: string, message) => {
      if (level === 'error') console.error(message);
    }),
    taskList: {
      echo(payload) {
        const { n } = payload as { n: number };
        waiting.get(n)?.(n);
        waiting.delete(n);
      },
    },
  });
  return {
    start: (n) =>
      new Promise((resolve, reject) => {
        waiting.set(n, resolve);
        runner.addJob('echo', { n }).catch(reject);
      }),
    finish: (answer, n) => expectEqual(answer, n, 'job'),
    sampleEvery: 1,
  };
};

type SessionStore = new (options: object) => {
  get(id: string, done: (error: Error | null, session: unknown) => void): void;
};

export const connectPgSimple: Consumer<PgModule> = async (module, url) => {
  const require = createRequire(import.meta.url); // neither package has types
  const Store = (require('connect-pg-simple') as (session: unknown) => SessionStore)(
    require('express-session'),
  );
  const store = new Store({ pool: await openPgPool(module, url), pruneSessionInterval: false });
  const get = promisify(store.get.bind(store));
  return { start: (n) => get(String(idFor(n))), finish: (session, n) => expectUsers([session], idFor(n)) };
};
