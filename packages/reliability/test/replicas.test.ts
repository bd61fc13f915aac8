import { createCluster, createPool, sql } from '@pool/core';
import { mysql2Driver } from '@pool/mysql2';
import { createPool as createMysqlDropIn } from '@pool/mysql2/compat/promise';
import { pgDriver } from '@pool/pg';
import { Pool as PgDropIn } from '@pool/pg/compat';
import { adminQuery, mysqlFlavor, startPgBouncer, startReplicaSet } from '@pool/testbed';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';

/** REPLICA_PAIRS=100000 gives the full run. */
const PAIRS = Number(process.env.REPLICA_PAIRS ?? 4000);
const CALLERS = 16;
/** Long enough that a busy machine does not send reads to the primary. */
const PATIENT = { catchUpMs: 10_000 };
const POLLING = { timeout: 25_000, interval: 20 };

describe.each(['postgres', mysqlFlavor()])('a cluster on %s', (kind) => {
  const isPostgres = kind === 'postgres';
  let set;
  let lastId = 0;

  async function startServers(replicas) {
    const servers = await startReplicaSet(kind, { replicas });
    await adminQuery(servers.primary.url, 'create table item (id int primary key, version int not null)');
    for (const replica of servers.replicas) await servers.catchUp(replica);
    return servers;
  }
  beforeAll(async () => void (set = await startServers(2)));
  afterAll(() => set?.stop());

  const poolOn = ({ url }, name, options = {}) =>
    createPool(isPostgres ? pgDriver(url) : mysql2Driver(url), { name, max: 6, ...options });

  function open({ primary, replicas } = set, options = {}) {
    const db = createCluster({
      primary: poolOn(primary, 'primary'),
      replicas: replicas.map((replica, at) => poolOn(replica, 'ab'[at])),
      ...options,
    });
    onTestFinished(() => db.close({ timeoutMs: 1000 }));
    return db;
  }

  async function insert(db, id = ++lastId) {
    await db.query(sql`insert into item values (${id}, 0)`);
    return id;
  }
  const sees = async (db, id, options?) =>
    (await db.replica.query(sql`select id from item where id = ${id}`, options)).rowCount === 1;
  const states = (db) => db.stats().replicas.map(({ state }) => state);

  async function pause(...replicas) {
    for (const replica of replicas) {
      await set.catchUp(replica);
      await set.pause(replica);
      onTestFinished(() => set.resume(replica));
    }
  }

  test('while replay is paused, only reads that accept the lag stay on the replicas', async () => {
    const db = open();
    await vi.waitUntil(async () => (await sees(db, 0), db.stats().replicaReads > 0), POLLING);
    await pause(...set.replicas);
    const id = await insert(db);
    expect(await sees(db, id)).toBe(true);
    expect(await sees(db, id, { maxLagMs: 0 })).toBe(true);
    expect(await db.replica.transaction(async (tx) => sees({ replica: tx }, id))).toBe(true);
    expect(await sees(db, id, { maxLagMs: 60_000 })).toBe(false);
    expect(await sees(db, id, { maxLagMs: Infinity })).toBe(false);
    expect(states(db)).toEqual(['behind', 'behind']);

    const elsewhere = open();
    expect(await sees(elsewhere, id, { after: await db.position(), maxLagMs: Infinity })).toBe(true);

    for (const replica of set.replicas) await set.resume(replica);
    await vi.waitUntil(async () => (await sees(db, id), states(db).join() === 'up,up'), POLLING);
  });

  test('a write through a drop-in pool counts', async () => {
    const { url } = set.primary;
    const primary = isPostgres ? new PgDropIn({ connectionString: url }) : createMysqlDropIn(url);
    const db = open(set, { primary });
    await sees(db, 0);
    await pause(...set.replicas);
    await primary.query(`insert into item values (${++lastId}, 0)`);
    expect(await sees(db, lastId)).toBe(true);

    for (const replica of set.replicas) await set.resume(replica);
    const client = await (isPostgres ? primary.connect() : primary.getConnection());
    await client.query('begin');
    await client.query(`insert into item values (${++lastId}, 0)`);
    await pause(...set.replicas);
    expect(await sees(db, lastId)).toBe(false);
    await client.query('commit');
    expect(await sees(db, lastId)).toBe(true);
    client.release();
  });

  test('a pool whose connections lead to different replicas gives no stale read', async () => {
    let connects = 0;
    const target = () => set.replicas[connects++ % 2].url;
    const balanced = createPool(isPostgres ? pgDriver(target) : mysql2Driver(target), { max: 4 });
    const db = open(set, { replicas: [balanced], catchUpMs: 20 });
    await pause(set.replicas[1]);
    const id = await insert(db);
    await vi.waitUntil(async () => {
      // Changes which connection the pool lends first.
      for (const lease of await Promise.all([1, 2, 3, 4].map(() => balanced.acquire()))) lease.release();
      expect(await Promise.all(Array.from({ length: 8 }, () => sees(db, id)))).not.toContain(false);
      return db.stats().replicaReads > 10;
    }, POLLING);
  });

  test.each(['', 'nonsense', 'pg:1:1:1', 'mysql:x', 'mariadb:9-9-9', "'; drop table item"])(
    'refuses %j as a position',
    async (after) => {
      const code = after === '' ? 'POOL_INVALID_OPTION' : 'POOL_POSITION_LOST';
      await expect(sees(open(), 0, { after })).rejects.toMatchObject({ code });
    },
  );

  test.runIf(isPostgres)('sees a commit that was confirmed before it was written', async () => {
    const db = open(set, PATIENT);
    for (let round = 0; round < 5; round++) {
      const id = await db.transaction(async (tx) => {
        await tx.query('set local synchronous_commit = off');
        return insert(tx);
      });
      expect(await sees(db, id)).toBe(true);
    }
    expect(db.stats().replicaReads).toBeGreaterThan(0);
  });

  test.runIf(isPostgres)('a replica reaches a position at the very start of a WAL segment', async () => {
    const db = open(set, PATIENT);
    const id = await insert(db);
    await db.query('select pg_switch_wal()');
    const after = await db.position();
    await vi.waitUntil(async () => (await sees(db, id, { after })) && db.stats().replicaReads > 0, 8000);
  });

  test.runIf(isPostgres)('works for a user with no privileges, behind a transaction pooler', async () => {
    const { password } = new URL(set.primary.url);
    await adminQuery(
      set.primary.url,
      `create role plain login password '${password}'; grant all on item to plain`,
    );
    await set.catchUp(set.replicas[0]);
    const plain = ({ url }) => ({ url: Object.assign(new URL(url), { username: 'plain' }).href });
    const bouncer = await startPgBouncer(plain(set.replicas[0]).url, { poolMode: 'transaction' });
    onTestFinished(() => bouncer.stop());
    const replicas = [poolOn(bouncer, 'a', { pooler: 'transaction' })];
    const db = open({ primary: plain(set.primary), replicas: [] }, { replicas, ...PATIENT });
    await vi.waitUntil(async () => {
      expect(await sees(db, await insert(db))).toBe(true);
      return db.stats().replicaReads > 10;
    }, POLLING);
  });

  test('after a failover, a position gives a right read or a clear error', { timeout: 120_000 }, async () => {
    await using servers = await startServers(1);
    const [replica] = servers.replicas;
    const db = open(servers);
    const kept = await insert(db);
    const afterKept = await db.position();
    await servers.catchUp(replica);
    await vi.waitUntil(async () => (await sees(db, kept), db.stats().replicaReads > 0), POLLING);
    await servers.detach(replica);
    await insert(db);
    const afterLost = await db.position();

    await servers.primary.halt({ crash: true });
    await servers.promote(replica);
    // The new primary's own numbers pass that of the lost write.
    for (let n = 0; n < 20; n++) await insert(db);
    expect(db.stats()).toMatchObject({ primary: 'a', promotions: 1 });
    expect(await sees(db, kept, { after: afterKept })).toBe(true);
    await expect(sees(db, 0, { after: afterLost })).rejects.toMatchObject({ code: 'POOL_POSITION_LOST' });

    // The old primary comes back, still taking writes.
    await servers.primary.start();
    await vi.waitUntil(async () => {
      expect(await sees(db, lastId, { maxLagMs: Infinity })).toBe(true);
      return states(db)[0] === 'diverged';
    }, POLLING);
    expect(db.stats().primary).toBe('a');
  });

  test(
    'no stale read through a pause, a kill and a promotion',
    { timeout: 120_000 + PAIRS * 20 },
    async () => {
      await using servers = await startServers(2);
      const [a, b] = servers.replicas;
      const db = open(servers, { catchUpMs: 250 });
      const seen = { pairs: 0, stale: 0, lost: 0, failed: [] };
      let running = true;
      let rest;

      async function caller(id) {
        const versionOn = async (source) =>
          (await source.query(sql`select version from item where id = ${id}`)).rows[0].version;
        for (let version = 1; running; version++) {
          await rest;
          try {
            const update = (on) => on.query(sql`update item set version = ${version} where id = ${id}`);
            await (version % 4 === 0 ? db.transaction(update) : update(db));
            // The failover may lose a write. A read is stale if the primary has what it lacked.
            if ((await versionOn(db.replica)) < version)
              seen[(await versionOn(db)) < version ? 'lost' : 'stale']++;
            seen.pairs++;
          } catch (error) {
            seen.failed.push(error);
          }
        }
      }
      /** Lets a sixth of the pairs pass, and gives each server's share of their reads. */
      async function phase() {
        const counts = ({ replicas, primaryReads }) => ({
          primary: primaryReads,
          ...Object.fromEntries(replicas.map(({ name, reads }) => [`on ${name}`, reads])),
        });
        const [before, goal] = [counts(db.stats()), seen.pairs + PAIRS / 6];
        await vi.waitUntil(() => seen.pairs >= goal, { timeout: 60_000 + PAIRS * 10, interval: 20 });
        const reads = Object.entries(counts(db.stats())).map(([name, count]) => [name, count - before[name]]);
        const total = reads.reduce((sum, [, count]) => sum + count, 0);
        return Object.fromEntries(reads.map(([name, count]) => [name, count / total]));
      }
      const untilStates = (...expected) => vi.waitUntil(() => states(db).join() === expected.join(), POLLING);

      /** With the writers at full speed, a replica might never work off its backlog. */
      async function recover() {
        await (rest = Promise.all([a, b].map((replica) => servers.catchUp(replica))));
        await untilStates('up', 'up');
      }

      const ids = await Promise.all(Array.from({ length: CALLERS }, () => insert(db)));
      const callers = ids.map(caller);
      const shares = {};
      try {
        await untilStates('up', 'up');
        shares.healthy = await phase();
        await servers.pause(a);
        shares.onePaused = await phase();
        await servers.pause(b);
        shares.bothPaused = await phase();
        for (const replica of [a, b]) await servers.resume(replica);
        await recover();
        await b.halt({ crash: true });
        shares.oneKilled = await phase();
        await b.start();
        await recover();
        shares.recovered = await phase();
        expect(seen).toMatchObject({ lost: 0, failed: [] });

        await servers.detach(b);
        await servers.catchUp(a);
        await servers.primary.halt({ crash: true });
        await servers.promote(a);
        await servers.follow(b, a);
        await (rest = servers.catchUp(b, a));
        await untilStates('down', 'up');
        shares.promoted = await phase();
      } finally {
        running = false;
        await Promise.all(callers);
      }

      if (process.env.REPLICA_PAIRS) console.log(kind, { ...seen, failed: seen.failed.length }, shares);
      expect(seen.stale).toBe(0);
      expect(seen.pairs).toBeGreaterThanOrEqual(PAIRS);
      expect(db.stats()).toMatchObject({ primary: 'a', promotions: 1 });
      expect(shares.bothPaused.primary).toBeGreaterThan(0.9);
      for (const name of ['healthy', 'onePaused', 'oneKilled', 'recovered', 'promoted']) {
        expect(shares[name].primary, name).toBeLessThan(0.5);
      }
      expect(Math.min(shares.recovered['on a'], shares.recovered['on b'])).toBeGreaterThan(0.05);
    },
  );
});
