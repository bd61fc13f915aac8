import { setTimeout as sleep } from 'node:timers/promises';
import { runAll, urlWith } from '../databases.js';
import { numbersIn, SCHEMA, staging, StagingError, type Fault } from './stage.js';
import { check, fill, succeedsWithin, times, tolerated } from './steps.js';

const OVERLOAD_MS = 5000;
const MEASURED_FROM_MS = 2000;

/** Answers per second, with one caller for each of ten connections. */
async function capacityOf(call: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await Promise.all(
    times(10, async () => {
      for (let calls = 0; calls < 10; calls++) await call();
    }),
  );
  return 100 / ((performance.now() - startedAt) / 1000);
}

/** What more work than a server can take does to a pool. */
export const LOAD_FAULTS: Record<string, Fault> = {
  overload: {
    title: 'Twice the load that it can serve',
    criterion:
      'Statements take 0.1 s, and both timeouts are 0.5 s. From 2 s to 5 s, answers that took at most 1 s reach 90 % of the capacity.',
    async run({ database, open }) {
      const pool = await open({ acquireTimeoutMs: 500, queryTimeoutMs: 500 });
      await staging(fill(pool));
      const call = () => pool.query(database.sleep(0.1));
      const capacity = await staging(capacityOf(call));
      const startedAt = performance.now();
      const elapsedMs = () => performance.now() - startedAt;
      let answers = 0;
      const arrive = async () => {
        const askedMs = elapsedMs();
        const answered = await tolerated(call);
        if (answered && elapsedMs() >= MEASURED_FROM_MS && elapsedMs() - askedMs <= 1000) answers++;
      };
      for (let arrivals = 0; elapsedMs() < OVERLOAD_MS;) {
        for (; arrivals < (2 * capacity * elapsedMs()) / 1000; arrivals++) void arrive();
        await sleep(2);
      }
      const share = answers / ((capacity * (elapsedMs() - MEASURED_FROM_MS)) / 1000);
      check(share >= 0.9, `${Math.round(100 * share)} % of the capacity`);
    },
  },
  'lagging-replica': {
    title: 'Replicas stop replaying',
    criterion: 'Each of 50 writes is seen by the read that follows it, and all of them end within 10 s.',
    needs: 'startReplicaSet',
    async run({ contestant, database, login }) {
      if (!database.startReplicaSet || !contestant.openCluster)
        throw new StagingError('There is no cluster.');
      const set = await staging(database.startReplicaSet());
      const url = await staging(database.createLogin(set.primary.url, login));
      await staging(runAll(url, SCHEMA));
      for (const replica of set.replicas) await staging(set.catchUp(replica));
      const replicaUrls = set.replicas.map(({ port }) => urlWith(url, { port: String(port) }));
      const { read, write } = await contestant.openCluster(url, replicaUrls);
      await read('select n from counter');
      for (const replica of set.replicas) await staging(set.pause(replica));
      const writeAndRead = async () => {
        for (let n = 1; n <= 50; n++) {
          await write(`update counter set n = ${n}`);
          check(numbersIn(await read('select n from counter'))[0] === n, 'a read was stale');
        }
      };
      await succeedsWithin(10_000, writeAndRead());
    },
  },
};
