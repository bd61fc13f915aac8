import { AsyncLocalStorage } from 'node:async_hooks';
import { adminQuery } from '@pool/testbed';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { CREATE_TABLE, MAX } from './orms.js';
import { eventually, forbidWarnings } from './watch.js';

const row = (id) => ({ id, label: `it's "${id}" ? $1` });
const range = (length) => Array.from({ length }, (_, index) => index);

/** What must hold for every ORM on one kind of server. */
export function describeOrms(orms, { start, backendSql, killSql, manyRowsSql, tenants }) {
  let server;
  const admin = (text) => adminQuery(server.url, text);
  const storedIds = async () => (await admin('select id from item order by id')).map(({ id }) => id);
  const backend = async (scope) => (await scope.raw(backendSql))[0].id;

  forbidWarnings();
  beforeAll(async () => {
    server = await start();
    await admin(CREATE_TABLE);
    // More than the socket buffers hold, so a stream of it is still running when its reader stops.
    await admin(`create view many as ${manyRowsSql}`);
    for (const text of tenants.schema) await admin(text);
  });
  afterAll(() => server?.stop());

  describe.each(orms)('$name', ({ open, lazy, lacks = [] }) => {
    let orm;
    const stats = () => orm.corePool.stats();

    beforeEach(async () => {
      await admin('delete from item');
      orm = await open(server.url);
    });
    afterEach(async () => {
      await orm.close();
      expect(stats()).toMatchObject({ closed: true, total: 0 });
    });

    it('sends every query through the pool, and needs no new connection for them', async () => {
      await orm.insert(range(50).map(row));
      const { acquired } = stats();
      expect(await Promise.all(range(50).map(orm.find))).toEqual(range(50).map((id) => [row(id)]));
      expect(stats()).toMatchObject({ max: MAX, acquired: acquired + 50, evicted: 0 });
    });

    it('keeps its connection after an SQL error', async () => {
      await orm.insert([row(1)]);
      await expect(orm.insert([row(1)])).rejects.toThrow(/duplicate|unique|Failed query/i);
      expect(await orm.find(1)).toEqual([row(1)]);
      expect(stats().evicted).toBe(0);
    });

    it('keeps each transaction on one connection, and really rolls back', async () => {
      const attempt = (id) =>
        orm.transaction(async (tx) => {
          const first = await backend(tx);
          await tx.insert([row(id)]);
          expect(await Promise.all([backend(tx), backend(tx)])).toEqual([first, first]);
          expect(await tx.find(id)).toEqual([row(id)]);
          if (id % 2) throw new Error('undo');
          return 'kept';
        });
      const outcomes = await Promise.all(range(12).map((id) => attempt(id).catch((error) => error.message)));
      expect(outcomes).toEqual(range(12).map((id) => (id % 2 ? 'undo' : 'kept')));
      expect(await storedIds()).toEqual([0, 2, 4, 6, 8, 10]);
      expect(stats().evicted).toBe(0);
    });

    it('runs a serializable transaction apart from other callers', async () => {
      await orm.transaction(async (tx) => {
        await tx.insert([row(1)]);
        expect(await orm.find(1)).toEqual([]);
        expect(await backend(orm)).not.toBe(await backend(tx));
      }, 'serializable');
      expect(await storedIds()).toEqual([1]);
    });

    it("joins a test's transaction, its own transactions included, and leaves nothing behind", async () => {
      const test = async () => {
        await orm.insert([row(1)]);
        await orm.transaction((tx) => tx.insert([row(2)]), 'serializable');
        const undone = orm.transaction((tx) =>
          tx.insert([row(3)]).then(() => Promise.reject(new Error('undo'))),
        );
        await expect(undone).rejects.toThrow('undo');
        expect(await Promise.all([1, 2, 3].map(orm.find))).toEqual([[row(1)], [row(2)], []]);
        expect(await storedIds()).toEqual([]);
      };
      await orm.corePool.transaction(test, { ambient: true, rollback: true });
      expect(await storedIds()).toEqual([]);
      expect(await orm.find(1)).toEqual([]);
    });

    it("shows each caller its own tenant's rows, and reports each query in its caller's context", async () => {
      const tenant = new AsyncLocalStorage();
      const scoped = await open(server.url, {
        settings: () => tenant.getStore() && tenants.settings(tenant.getStore()),
      });
      onTestFinished(() => scoped.close());
      const reported = [];
      scoped.corePool.on(
        'query',
        ({ text }) => text === 'select owner from notes' && reported.push(tenant.getStore()),
      );
      const read = (scope) => scope.raw('select owner from notes');
      const owners = range(120).map((at) => `t${at % 3}`);
      const seen = await Promise.all(
        owners.map((owner, at) =>
          tenant.run(owner, () => (at % 10 ? read(scoped) : scoped.transaction(read))),
        ),
      );
      expect(seen).toEqual(owners.map((owner) => [{ owner }]));
      expect(await read(orm)).toHaveLength(tenants.rowsWithoutTenant);
      expect(reported.sort()).toEqual(owners.sort());
    });

    if (lazy) {
      it('has its reads batched', async () => {
        await orm.insert(range(50).map(row));
        await eventually(async () => {
          expect(await Promise.all(range(50).map(orm.find))).toEqual(range(50).map((id) => [row(id)]));
          expect(stats().batchedReads).toBeGreaterThan(0);
        });
      });
    }

    if (!lacks.includes('nesting')) {
      it('undoes only the failed part of a nested transaction', async () => {
        await orm.transaction(async (tx) => {
          await tx.insert([row(1)]);
          const nested = tx.transaction(async (inner) => {
            await inner.insert([row(2)]);
            await inner.insert([row(1)]);
          });
          await expect(nested).rejects.toThrow(/duplicate|unique|Failed query/i);
          await tx.insert([row(3)]);
        });
        expect(await storedIds()).toEqual([1, 3]);
      });
    }

    if (lacks.includes('streams')) return;

    it('streams, and gives the connection back for reuse', async () => {
      await orm.insert(range(300).map(row));
      for (let round = 0; round <= MAX; round++) {
        const rows = [];
        for await (const streamed of orm.stream('item')) rows.push(streamed);
        expect(rows).toEqual(range(300).map(row));
      }
      await eventually(() => expect(stats()).toMatchObject({ active: 0, evicted: 0 }));
    });

    it('loses no slot to streams that are left early', async () => {
      await orm.insert([row(7)]);
      for (let round = 0; round <= MAX; round++) {
        let seen = 0;
        for await (const { label } of orm.stream('many')) if (label && ++seen === 3) break;
        expect(seen).toBe(3);
        expect(await orm.find(7)).toEqual([row(7)]);
      }
      await eventually(() => expect(stats().active).toBe(0));
    });

    it('fails a stream whose connection is killed, and frees its slot', async () => {
      const kill = killSql(await backend(orm));
      await eventually(() => expect(stats()).toMatchObject({ total: 1, idle: 1 }));
      const read = async () => {
        let killed;
        for await (const { label } of orm.stream('many')) if (label) await (killed ??= admin(kill));
      };
      await expect(read()).rejects.toThrow(/terminat|lost|closed|killed|interrupted|ECONNRESET/i);
      await eventually(() => expect(stats().active).toBe(0));
      expect(await orm.find(1)).toEqual([]);
    });
  });

  describe('a server restart', () => {
    const survivors = new Map();

    // One restart serves all. It finds each ORM with idle connections and in the middle of a transaction.
    beforeAll(async () => {
      await admin('delete from item');
      await admin("insert into item values (100, 'before')");
      let resume;
      const restarted = new Promise((resolve) => (resume = resolve));
      for (const [index, { name, open }] of orms.entries()) {
        const orm = await open(server.url);
        await Promise.all(range(MAX).map(() => orm.transaction(backend)));
        await new Promise((begun, failed) => {
          const interrupted = orm.transaction(async (tx) => {
            await tx.insert([row(200 + index)]);
            begun();
            await restarted;
            await tx.insert([row(300 + index)]);
          });
          interrupted.catch(failed);
          survivors.set(name, { orm, interrupted, index });
        });
      }
      await server.restart();
      resume();
    });

    it.each(orms)('fails the open transaction of $name, and no later call', async ({ name }) => {
      const { orm, interrupted, index } = survivors.get(name);
      await expect(interrupted).rejects.toThrow();
      const reads = await Promise.all(range(2 * MAX).map(() => orm.find(100)));
      expect(reads.flat()).toEqual(range(2 * MAX).map(() => ({ id: 100, label: 'before' })));
      await orm.transaction((tx) => tx.insert([row(index)]));
      expect((await storedIds()).filter((id) => id === index || id >= 200)).toEqual([index]);
      await eventually(() => expect(orm.corePool.stats().active).toBe(0));
      await orm.close();
    });
  });
}
