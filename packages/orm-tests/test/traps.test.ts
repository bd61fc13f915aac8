import { createPool } from '@pool/mysql2/compat';
import { Pool } from '@pool/pg/compat';
import { sharedDatabase } from '@pool/testbed';
import { CompiledQuery, Kysely, Migrator, MysqlDialect, PostgresDialect, sql } from 'kysely';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { knexOnMysql } from '../src/recipes/knex-mysql.js';
import { knexOnPg } from '../src/recipes/knex-pg.js';
import { typeormOnMysql } from '../src/recipes/typeorm-mysql.js';
import { typeormOnPg } from '../src/recipes/typeorm-pg.js';
import { Item } from './orms.js';
import { eventually, forbidWarnings } from './watch.js';

forbidWarnings();

const DATABASES = [
  {
    kind: 'postgres',
    pool: (connectionString) => new Pool({ connectionString, max: 1 }),
    knex: (connectionString) => knexOnPg({ connectionString, max: 1 }),
    typeorm: (url, options) => typeormOnPg({ url, poolSize: 1, ...options }),
    Dialect: PostgresDialect,
    connectEvent: 'connect',
    setZone: (zone) => `set time zone interval '${zone}' hour to minute`,
    readZone: "select current_setting('timezone') as zone",
    manyRows: "select repeat('x', 200) from generate_series(1, 100000)",
  },
  {
    kind: 'mysql',
    pool: (uri) => createPool({ uri, connectionLimit: 1 }),
    knex: (uri) => knexOnMysql({ uri, connectionLimit: 1 }),
    typeorm: (uri, options) => typeormOnMysql({ url: uri, poolSize: 1, ...options }, { uri }),
    Dialect: MysqlDialect,
    connectEvent: 'connection',
    setZone: (zone) => `set time_zone = '${zone}'`,
    readZone: 'select @@time_zone as zone',
    manyRows: "select repeat('x', 200) from information_schema.collations a, information_schema.collations b",
  },
];

async function initialize(source) {
  await source.initialize();
  onTestFinished(() => source.destroy());
  return source;
}

describe.each(DATABASES)('on $kind', (database) => {
  const { kind, Dialect, setZone, readZone } = database;
  const zoneOf = async (db) => (await sql.raw(readZone).execute(db)).rows[0].zone;

  async function openKysely(config = {}) {
    const pool = database.pool(await sharedDatabase(kind));
    const db = new Kysely({ dialect: new Dialect({ pool, ...config }) });
    onTestFinished(() => db.destroy());
    return { pool, db };
  }

  it("what Kysely's onCreateConnection sets holds on every borrow", async () => {
    const onCreateConnection = vi.fn((connection) =>
      connection.executeQuery(CompiledQuery.raw(setZone('+03:00'))),
    );
    const { db } = await openKysely({ onCreateConnection });
    for (let borrow = 0; borrow < 3; borrow++) expect(await zoneOf(db)).toContain('+03');
    expect(onCreateConnection).toHaveBeenCalledTimes(3);
  });

  it("the pool's own hook runs once under Kysely, and holds after a reset", async () => {
    const { pool, db } = await openKysely();
    const hook = vi.fn((connection) => void connection.query(setZone('+03:00')));
    pool.on(database.connectEvent, hook);
    await db.connection().execute(async (held) => {
      await sql.raw(setZone('+05:00')).execute(held);
      expect(await zoneOf(held)).toContain('+05');
    });
    expect(await zoneOf(db)).toContain('+03');
    expect(hook).toHaveBeenCalledOnce();
  });

  it("Kysely's migrator takes its lock and migrates", async () => {
    const { db } = await openKysely();
    const first = { up: (tx) => tx.schema.createTable('item').addColumn('id', 'integer').execute() };
    const migrator = new Migrator({ db, provider: { getMigrations: async () => ({ first }) } });
    expect(await migrator.migrateToLatest()).toMatchObject({ results: [{ status: 'Success' }] });
    expect(await migrator.migrateToLatest()).toEqual({ results: [] });
  });

  async function openKnex() {
    const { pool, db } = database.knex(await sharedDatabase(kind));
    onTestFinished(() => db.destroy().then(() => pool.corePool.close()));
    return { pool, db };
  }

  it("Knex's second release of a stream's connection does not free the next borrower's", async () => {
    const { pool, db } = await openKnex();
    const releaseConnection = vi.spyOn(db.client, 'releaseConnection');
    const stream = db.select(db.raw('1 as n')).stream();
    const next = db.transaction();
    expect(await stream.toArray()).toEqual([{ n: 1 }]);
    const tx = await next;
    await eventually(() => expect(releaseConnection).toHaveBeenCalledTimes(2));
    expect(pool.corePool.stats()).toMatchObject({ active: 1, idle: 0 });
    await tx.commit();
  });

  it("destroying a Knex stream that has no 'error' listener frees its slot, and throws nothing", async () => {
    const { db } = await openKnex();
    const stream = db.raw(database.manyRows).stream();
    await new Promise((resolve) => stream.once('readable', resolve));
    stream.destroy();
    expect(await db.select(db.raw('1 as n'))).toEqual([{ n: 1 }]);
  });

  it("Knex's migrator takes its lock and migrates", async () => {
    const { db } = await openKnex();
    const first = {
      up: (tx) => tx.schema.createTable('item', (table) => table.integer('id')),
      down: vi.fn(),
    };
    const migrationSource = {
      getMigrations: async () => ['first'],
      getMigrationName: (name) => name,
      getMigration: async () => first,
    };
    expect(await db.migrate.latest({ migrationSource })).toEqual([1, ['first']]);
    expect(await db('item')).toEqual([]);
  });

  it('TypeORM synchronizes a schema, and its own stream releases at the end', async () => {
    const source = await initialize(database.typeorm(await sharedDatabase(kind), { entities: [Item] }));
    await source.synchronize();
    await source.manager.save(Item, { id: 1, label: 'one' });
    const stream = await source.createQueryBuilder(Item, 'item').stream();
    expect(await stream.toArray()).toEqual([{ item_id: 1, item_label: 'one' }]);
    expect(await source.manager.count(Item)).toBe(1);
  });

  it("TypeORM's 'error' listeners do not pile up", async () => {
    const source = await initialize(database.typeorm(await sharedDatabase(kind)));
    const counts = new Set();
    for (let borrow = 0; borrow < 15; borrow++) {
      const runner = source.createQueryRunner();
      counts.add((await runner.connect()).listenerCount('error'));
      await runner.release();
    }
    expect(counts.size).toBe(1);
  });
});

describe('TypeORM on postgres', () => {
  it('is warned that the listeners of logNotifications end at the release', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => undefined);
    onTestFinished(() => warn.mockRestore());
    await initialize(typeormOnPg({ url: await sharedDatabase('postgres'), logNotifications: true }));
    expect(warn.mock.calls.map(([message]) => message)).toEqual([
      expect.stringContaining("pool.on('connect')"),
    ]);
  });

  it('hears notices through a listener that onConnect adds', async () => {
    const heard = [];
    const onConnect = (client) => client.on('notice', ({ message }) => heard.push(message));
    const source = await initialize(
      typeormOnPg({ url: await sharedDatabase('postgres'), poolSize: 1 }, { onConnect }),
    );
    for (let run = 0; run < 2; run++) await source.query("do $$ begin raise notice 'a notice'; end $$");
    expect(heard).toEqual(['a notice', 'a notice']);
  });

  it('passes poolOptions in extra, and does not switch to pg-native', async () => {
    const url = await sharedDatabase('postgres');
    const source = await initialize(typeormOnPg({ url, nativeDriver: {} }, { poolOptions: { max: 7 } }));
    expect(source.driver.master.corePool.stats().max).toBe(7);
  });
});
