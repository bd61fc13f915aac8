import { randomUUID } from 'node:crypto';
import driver from '@pool/mssql/compat';
import { sharedDatabase, startTdsServer } from '@pool/testbed';
import { DataSource, EntitySchema } from 'typeorm';
import { expect, onTestFinished, test, vi } from 'vitest';

/** The table is made by hand: TypeORM's schema tools need catalog views that the stand-in lacks. */
async function connect(url) {
  const tableName = `item_${randomUUID().replaceAll('-', '')}`;
  const Item = new EntitySchema({
    name: 'Item',
    tableName,
    columns: { id: { type: 'int', primary: true }, label: { type: 'nvarchar', length: 50 } },
  });
  const { server, port, user, password, database, options } =
    driver.ConnectionPool.parseConnectionString(url);
  const source = await new DataSource({
    type: 'mssql',
    driver,
    ...{ host: server, port, username: user, password, database, options },
    pool: { max: 4 },
    entities: [Item],
  }).initialize();
  await source.query(`create table ${tableName} (id int not null primary key, label nvarchar(50) not null)`);
  onTestFinished(async () => {
    await source.query(`drop table ${tableName}`);
    await source.destroy();
  });
  return { source, Item, items: source.getRepository(Item), corePool: source.driver.master.corePool };
}

const url = await sharedDatabase('mssql');

test('reads and writes entities on our pool', async () => {
  const { items, corePool } = await connect(url);
  await items.insert({ id: 1, label: 'old' });
  await items.update({ id: 1 }, { label: 'new' });
  expect(await items.findBy({ id: 1 })).toEqual([{ id: 1, label: 'new' }]);
  expect(corePool.stats()).toMatchObject({ max: 4, active: 0 });
});

test('a transaction stays on one connection and really rolls back', async () => {
  const { source, Item, items } = await connect(url);
  const sessions = new Set();
  const failing = source.transaction('SERIALIZABLE', async (manager) => {
    for (const id of [1, 2, 3]) {
      await manager.insert(Item, { id, label: 'undone' });
      const [[inside], [outside]] = await Promise.all(
        [manager, source].map((runner) => runner.query('select @@spid as spid')),
      );
      expect(outside.spid).not.toBe(inside.spid);
      sessions.add(inside.spid);
    }
    throw new Error('undo');
  });
  await expect(failing).rejects.toThrow('undo');
  expect(sessions.size).toBe(1);
  expect(await items.find()).toEqual([]);
});

test('a nested transaction undoes only its own work', async () => {
  const { source, Item, items } = await connect(url);
  await source.transaction(async (manager) => {
    await manager.insert(Item, { id: 1, label: 'kept' });
    const nested = manager.transaction(async (inner) => {
      await inner.insert(Item, { id: 2, label: 'undone' });
      throw new Error('undo');
    });
    await expect(nested).rejects.toThrow('undo');
  });
  expect(await items.find()).toEqual([{ id: 1, label: 'kept' }]);
});

test('streams, and gives the connection back', async () => {
  const { items, corePool } = await connect(url);
  await items.insert(Array.from({ length: 200 }, (_, id) => ({ id, label: 'row' })));
  const stream = await items.createQueryBuilder('item').stream();
  expect(await stream.toArray()).toHaveLength(200);
  await vi.waitFor(() => expect(corePool.stats()).toMatchObject({ active: 0, evicted: 0 }));
});

test('recovers from a server restart', async () => {
  const server = await startTdsServer();
  onTestFinished(() => server.stop());
  const { items, corePool } = await connect(server.url);
  await items.insert({ id: 1, label: 'kept' });
  await server.restart();
  await vi.waitFor(() => expect(corePool.stats().total).toBe(0), 10_000);
  expect(await items.find()).toEqual([{ id: 1, label: 'kept' }]);
});
