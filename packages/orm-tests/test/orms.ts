import { eq, sql as drizzleSql } from 'drizzle-orm';
import * as mysqlCore from 'drizzle-orm/mysql-core';
import * as pgCore from 'drizzle-orm/pg-core';
import { sql as kyselySql } from 'kysely';
import { DataTypes, QueryTypes, Sequelize } from 'sequelize';
import { EntitySchema } from 'typeorm';
import { drizzleOnMysql } from '../src/recipes/drizzle-mysql.js';
import { drizzleOnPg } from '../src/recipes/drizzle-pg.js';
import { knexOnMysql } from '../src/recipes/knex-mysql.js';
import { knexOnPg } from '../src/recipes/knex-pg.js';
import { kyselyOnMysql } from '../src/recipes/kysely-mysql.js';
import { kyselyOnPg } from '../src/recipes/kysely-pg.js';
import { prismaOnPg } from '../src/recipes/prisma-pg.js';
import { sequelizeOnMysql } from '../src/recipes/sequelize-mysql.js';
import { sequelizeOnPg } from '../src/recipes/sequelize-pg.js';
import { typeormOnMysql } from '../src/recipes/typeorm-mysql.js';
import { typeormOnPg } from '../src/recipes/typeorm-pg.js';

// Each ORM behind one shape, written in its own query API, so that one suite can drive them all.

export const MAX = 4;
export const CREATE_TABLE = 'create table item (id int primary key, label varchar(200) not null)';
export const Item = new EntitySchema({
  name: 'item',
  columns: { id: { type: 'int', primary: true }, label: { type: 'varchar', length: 200 } },
});

function kysely({ pool, db }) {
  const on = (scope) => ({
    insert: (rows) => scope.insertInto('item').values(rows).execute(),
    find: (id) => scope.selectFrom('item').selectAll().where('id', '=', id).execute(),
    raw: async (text) => (await kyselySql.raw(text).execute(scope)).rows,
  });
  return {
    ...on(db),
    corePool: pool.corePool,
    transaction: (work, isolation) =>
      (isolation ? db.transaction().setIsolationLevel(isolation) : db.transaction()).execute((tx) =>
        work(on(tx)),
      ),
    stream: (name) => db.selectFrom(name).selectAll().stream(50),
    close: () => db.destroy(),
  };
}

function drizzle({ pool, db }, table, rowsOf) {
  const item = table('item');
  const on = (scope) => ({
    insert: async (rows) => scope.insert(item).values(rows),
    find: async (id) => scope.select().from(item).where(eq(item.id, id)),
    raw: async (text) => rowsOf(await scope.execute(drizzleSql.raw(text))),
    transaction: (work, isolationLevel) =>
      scope.transaction((tx) => work(on(tx)), isolationLevel && { isolationLevel }),
  });
  return {
    ...on(db),
    corePool: pool.corePool,
    stream: (name) => db.select().from(table(name)).iterator(),
    close: () => pool.end(),
  };
}

function knex({ pool, db }, rowsOf) {
  const on = (scope) => ({
    insert: async (rows) => scope('item').insert(rows),
    find: async (id) => scope('item').where({ id }),
    raw: async (text) => rowsOf(await scope.raw(text)),
    transaction: (work, isolationLevel) => scope.transaction((tx) => work(on(tx)), { isolationLevel }),
  });
  return {
    ...on(db),
    corePool: pool.corePool,
    stream: (name) => db(name).stream(),
    close: () => db.destroy().then(() => new Promise((resolve) => pool.end(resolve))),
  };
}

async function typeorm(source) {
  await source.initialize();
  const on = (manager) => ({
    insert: (rows) => manager.insert(Item, rows),
    find: (id) => manager.findBy(Item, { id }),
    raw: (text) => manager.query(text),
    transaction: (work, isolation) =>
      manager.transaction(...(isolation ? [isolation.toUpperCase()] : []), (tx) => work(on(tx))),
  });
  return {
    ...on(source.manager),
    corePool: (source.driver.master ?? source.driver.pool).corePool,
    // TypeORM releases only at a stream's end, so a reader that may stop early holds its own runner.
    async *stream(name) {
      const runner = source.createQueryRunner();
      try {
        yield* await source.createQueryBuilder(runner).select('*').from(name, 'streamed').stream();
      } finally {
        await runner.release();
      }
    },
    close: () => source.destroy(),
  };
}

function sequelize(url, recipe, config) {
  const db = new Sequelize(url, { logging: false });
  const pool = recipe(db, config);
  const columns = { id: { type: DataTypes.INTEGER, primaryKey: true }, label: DataTypes.STRING };
  const item = db.define('item', columns, { freezeTableName: true, timestamps: false });
  const on = (transaction) => ({
    // Its own message is "Validation error".
    insert: (rows) =>
      item.bulkCreate(rows, { transaction }).catch((error) => Promise.reject(error.parent ?? error)),
    find: (id) => item.findAll({ where: { id }, raw: true, transaction }),
    raw: (text) => db.query(text, { type: QueryTypes.SELECT, transaction }),
    transaction: (work, isolation) =>
      db.transaction({ transaction, isolationLevel: isolation?.toUpperCase() }, (tx) => work(on(tx))),
  });
  return {
    ...on(undefined),
    corePool: pool.corePool,
    close: () => db.close().then(() => new Promise((resolve) => pool.end(resolve))),
  };
}

export function prisma(PrismaClient) {
  return {
    name: 'Prisma',
    lacks: ['streams'],
    open(connectionString, poolOptions) {
      const { pool, adapter } = prismaOnPg({ connectionString, max: MAX, poolOptions });
      const db = new PrismaClient({ adapter });
      const on = (scope) => ({
        insert: async (data) => scope.item.createMany({ data }),
        find: async (id) => scope.item.findMany({ where: { id } }),
        raw: async (text) => scope.$queryRawUnsafe(text),
        transaction: (work, isolation) =>
          scope.$transaction((tx) => work(on(tx)), {
            isolationLevel: isolation && 'Serializable',
            maxWait: 60_000,
            timeout: 60_000,
          }),
      });
      return { ...on(db), corePool: pool.corePool, close: () => db.$disconnect() };
    },
  };
}

const pgTable = (name) => pgCore.pgTable(name, { id: pgCore.integer(), label: pgCore.text() });
const mysqlTable = (name) => mysqlCore.mysqlTable(name, { id: mysqlCore.int(), label: mysqlCore.text() });
const pgConfig = (connectionString, poolOptions) => ({ connectionString, max: MAX, poolOptions });
const mysqlConfig = (uri, poolOptions) => ({ uri, connectionLimit: MAX, poolOptions });
const pgRows = (result) => result.rows;
const mysqlRows = ([rows]) => rows;

/** As its recipe has it, and with an ordinary borrow for each query. */
const bothWays = (orm) => [
  { ...orm, name: `${orm.name}, lazy`, lazy: true },
  { ...orm, open: (url, options) => orm.open(url, { ...options, lazyBorrow: false }) },
];

export const ON_POSTGRES = [
  ...bothWays({ name: 'Kysely', lacks: ['nesting'], open: (...to) => kysely(kyselyOnPg(pgConfig(...to))) }),
  {
    name: 'Drizzle',
    lacks: ['streams'],
    open: (...to) => drizzle(drizzleOnPg(pgConfig(...to)), pgTable, pgRows),
  },
  ...bothWays({ name: 'Knex', open: (...to) => knex(knexOnPg(pgConfig(...to)), pgRows) }),
  ...bothWays({
    name: 'TypeORM',
    open: (url, poolOptions) =>
      typeorm(typeormOnPg({ url, poolSize: MAX, entities: [Item] }, { poolOptions })),
  }),
  {
    name: 'Sequelize',
    lacks: ['streams'],
    open: (url, poolOptions) => sequelize(url, sequelizeOnPg, { max: MAX, poolOptions }),
  },
];

export const ON_MYSQL = [
  ...bothWays({
    name: 'Kysely',
    lacks: ['nesting'],
    open: (...to) => kysely(kyselyOnMysql(mysqlConfig(...to))),
  }),
  { name: 'Drizzle', open: (...to) => drizzle(drizzleOnMysql(mysqlConfig(...to)), mysqlTable, mysqlRows) },
  ...bothWays({ name: 'Knex', open: (...to) => knex(knexOnMysql(mysqlConfig(...to)), mysqlRows) }),
  ...bothWays({
    name: 'TypeORM',
    open: (uri, poolOptions) =>
      typeorm(typeormOnMysql({ url: uri, poolSize: MAX, entities: [Item] }, { uri, poolOptions })),
  }),
  {
    name: 'Sequelize',
    lacks: ['streams'],
    open: (url, poolOptions) => sequelize(url, sequelizeOnMysql, { connectionLimit: MAX, poolOptions }),
  },
];
