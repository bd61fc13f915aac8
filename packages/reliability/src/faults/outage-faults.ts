import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { adminQuery } from '@pool/testbed';
import { addressOf, urlWith } from '../databases.js';
import { holdsWithin } from '../waiting.js';
import { numbersIn, SCHEMA, staging, StagingError, type Fault, type Stage } from './stage.js';
import {
  borrowFor,
  check,
  failsWithin,
  fill,
  PING,
  startCallers,
  succeedsWithin,
  times,
  tolerated,
} from './steps.js';

const INSERT = 'insert into notes values (1)';

async function killSessions({ database, outside, url }: Stage): Promise<void> {
  const ids = await outside(database.otherSessions);
  // The list may hold an earlier outside session that was just ending.
  const kills = await Promise.allSettled(ids.map((id) => adminQuery(url, database.kill(id))));
  if (!kills.some(({ status }) => status === 'fulfilled')) throw new StagingError('No session was killed.');
  await sleep(300);
}

/** A full pool loses its server, and then 200 callers arrive. */
async function startOutage({ open, proxy }: Stage) {
  const pool = await open();
  await fill(pool);
  const attemptsBefore = proxy.attempts;
  proxy.refuse();
  proxy.reset();
  return { attemptsBefore, last: startCallers(200, () => pool.query(PING)) };
}

/** What the server, the network and the process can do to a pool. */
export const OUTAGE_FAULTS: Record<string, Fault> = {
  'killed-idle': {
    title: 'Idle connections killed',
    criterion: 'With no `error` listener the process lives, and 0.3 s later ten queries succeed.',
    async run(stage) {
      const pool = await stage.open({ noListeners: true });
      await fill(pool);
      await killSessions(stage);
      await Promise.all(times(10, () => pool.query(PING)));
    },
  },
  'killed-borrowed': {
    title: 'Borrowed connection killed',
    criterion:
      "With no `error` listener the process lives, the holder's next statement fails, and the slot is refilled.",
    async run(stage) {
      const pool = await stage.open({ max: 1, noListeners: true });
      const borrowed = await pool.acquire();
      await borrowed.query(stage.database.begin);
      await killSessions(stage);
      await failsWithin(2000, borrowed.query(INSERT));
      await tolerated(() => borrowed.release());
      await succeedsWithin(5000, pool.query(PING));
    },
  },
  'sql-error': {
    title: 'Ordinary SQL error',
    criterion: 'After a duplicate key in `pool.query`, the next query runs in the same session.',
    async run({ database, open }) {
      const pool = await open({ max: 1 });
      const session = async () => numbersIn(await pool.query(database.sessionId))[0];
      const before = await session();
      await failsWithin(5000, pool.query('insert into counter values (1, 0)'));
      check((await session()) === before, 'the connection was replaced');
    },
  },
  restart: {
    title: 'Server restart',
    criterion: 'It is down for at least 0.1 s. Once it answers again, ten queries succeed within 5 s.',
    ownServer: true,
    async run({ open, server, url }) {
      const pool = await open({}, url);
      await fill(pool);
      await staging(server.halt());
      // The stand-in would be back before the process had read from its sockets.
      await sleep(100);
      await staging(server.start());
      await succeedsWithin(5000, Promise.all(times(10, () => pool.query(PING))));
    },
  },
  'dropped-sockets': {
    title: 'Idle sockets silently dropped',
    criterion:
      'All ten are dead and have been idle for 1 s. The next query succeeds within a 2 s acquire timeout.',
    async run({ open, proxy }) {
      const pool = await open({ acquireTimeoutMs: 2000 });
      await fill(pool);
      await sleep(1000);
      proxy.dropLinks();
      await succeedsWithin(2100, pool.query(PING));
    },
  },
  'black-hole-connect': {
    title: 'Black hole while connecting',
    criterion: 'With a 1 s acquire timeout, each of 20 callers has an error within 1.1 s.',
    async run({ open, proxy }) {
      proxy.blackHole();
      const pool = await open({ acquireTimeoutMs: 1000 });
      await Promise.all(times(20, () => failsWithin(1100, pool.acquire())));
    },
  },
  'black-hole-query': {
    title: 'Black hole during a query',
    criterion: 'With a 1 s query timeout, the caller has an error within 1.5 s.',
    async run({ open, proxy }) {
      const borrowed = await (await open({ queryTimeoutMs: 1000 })).acquire();
      await borrowed.query(PING);
      proxy.blackHole();
      await failsWithin(1500, borrowed.query(PING));
    },
  },
  'query-timeout': {
    title: 'Statement outlasts its timeout',
    criterion:
      'A 10 s statement with a 1 s timeout fails within 2 s, and 1 s later the server no longer runs it.',
    async run({ database, open, outside }) {
      const pool = await open({ queryTimeoutMs: 1000 });
      await borrowFor(pool, PING);
      await failsWithin(2000, pool.query(database.sleep(10)));
      const hasStopped = async () => (await outside(database.otherBusySessions)).length === 0;
      check(await holdsWithin(1000, hasStopped), 'the statement still runs');
    },
  },
  'lost-reply': {
    title: 'Reply to a write lost',
    criterion: 'The caller gets an error, the row exists once, and the next query succeeds.',
    async run({ open, outside, proxy }) {
      const pool = await open({ max: 1 });
      const borrowed = await pool.acquire();
      await borrowed.query(PING);
      await borrowed.release();
      await pool.query(PING);
      // Lets any clean-up of the pool's own get its reply first.
      await sleep(50);
      proxy.loseNextReply();
      const succeeded = await tolerated(() => pool.query(INSERT));
      await pool.query(PING);
      const copies = (await outside('select n from notes')).length;
      if (succeeded ? copies === 1 : copies === 0)
        throw new StagingError("The lost reply was not the insert's.");
      check(copies === 1, `the row exists ${copies} times`);
    },
  },
  'connect-storm': {
    title: 'Server down, 200 callers',
    criterion: 'At most 30 connection attempts in 3 s.',
    async run(stage) {
      const { attemptsBefore } = await startOutage(stage);
      await sleep(3000);
      const attempts = stage.proxy.attempts - attemptsBefore;
      check(attempts <= 30, `${attempts} attempts`);
    },
  },
  recovery: {
    title: 'Server back after 6 s',
    criterion: 'One of 200 callers is served within 1.5 s.',
    async run(stage) {
      const { last } = await startOutage(stage);
      await sleep(6000);
      stage.proxy.restore();
      check(await holdsWithin(1500, () => last.succeededAt > 0), 'nobody was served');
    },
  },
  'wrong-password': {
    title: 'Wrong password',
    criterion: "The caller has the server's refusal, as the error or its cause, within 2 s.",
    async run({ open, url }) {
      const pool = await open({}, urlWith(url, { password: 'wrong' }));
      const error = inspect(await failsWithin(2000, pool.query(PING)));
      check(/authentication failed|access denied|login failed/i.test(error), 'the error hides the cause');
    },
  },
  'connection-limit': {
    title: 'Server allows 3 of 10 connections',
    criterion: '30 callers who each hold a connection for 50 ms all succeed within 10 s.',
    needs: 'limitLogin',
    async run({ database, login, open, server }) {
      await staging(adminQuery(server.url, database.limitLogin?.(login, 3) ?? ''));
      const pool = await open();
      await succeedsWithin(10_000, Promise.all(times(30, () => borrowFor(pool, database.sleep(0.05)))));
    },
  },
  failover: {
    title: 'Primary turns read-only',
    criterion:
      'Its sessions stay open and the address moves to a new primary. From 3 s to 4 s later, ten writers all succeed.',
    needs: 'startSuccessor',
    ownServer: true,
    async run({ database, login, open, proxy, server }) {
      if (database.startSuccessor === undefined) throw new StagingError('There is no second server.');
      const successor = await staging(database.startSuccessor(server, login, SCHEMA));
      const pool = await open();
      await fill(pool);
      await pool.query(INSERT);
      await staging(successor.switchOver());
      proxy.retarget(addressOf(successor.url));
      const dueAt = performance.now() + 3000;
      const last = startCallers(10, () => pool.query(INSERT));
      await sleep(4000);
      check(last.failedAt < dueAt && last.succeededAt > dueAt, 'writes still fail');
    },
  },
  'blocked-loop': {
    title: 'Event loop blocked',
    criterion:
      'A first query with a 1 s acquire timeout succeeds, though the process stalls for 1.5 s as it connects.',
    async run({ open, url }) {
      // Not through the proxy, which stalls with this process.
      const answer = (await open({ acquireTimeoutMs: 1000 }, url)).query(PING);
      setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1500));
      await answer;
    },
  },
};
