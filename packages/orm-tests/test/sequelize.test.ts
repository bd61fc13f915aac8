import { sharedDatabase } from '@pool/testbed';
import { DataTypes, Sequelize } from 'sequelize';
import { expect, it, onTestFinished } from 'vitest';
import { sequelizeOnMysql } from '../src/recipes/sequelize-mysql.js';
import { sequelizeOnPg } from '../src/recipes/sequelize-pg.js';
import { forbidWarnings } from './watch.js';

forbidWarnings();

const COLUMNS = {
  big: DataTypes.BIGINT,
  day: DataTypes.DATEONLY,
  moment: DataTypes.DATE,
  mood: DataTypes.ENUM('calm', 'cross'),
  doc: DataTypes.JSON,
};
const VALUES = {
  big: '9007199254740993',
  day: '2020-01-02',
  moment: new Date('2020-01-02T22:30:00Z'),
  mood: 'calm',
  doc: { text: "a\\'b" },
};

it.each([
  {
    kind: 'postgres',
    recipe: sequelizeOnPg,
    columns: {
      span: DataTypes.RANGE(DataTypes.INTEGER),
      moods: DataTypes.ARRAY(DataTypes.ENUM('up', 'down')),
    },
    values: { span: [1, 5], moods: ['up'] },
    local: "select to_char(moment, 'HH24:MI') as time from things",
  },
  { kind: 'mysql', recipe: sequelizeOnMysql, local: "select time_format(from_unixtime(0), '%H:%i') as time" },
])(
  'Sequelize gives the same on $kind as with its own pool',
  async ({ kind, recipe, columns, values, local }) => {
    async function observe(ours) {
      const db = new Sequelize(await sharedDatabase(kind), { logging: false, timezone: '+05:30' });
      const pool = ours ? recipe(db, { poolOptions: { lazyBorrow: ours === 'lazy' } }) : undefined;
      onTestFinished(() => db.close().then(() => pool?.corePool.close()));
      const thing = db.define('thing', { ...COLUMNS, ...columns }, { timestamps: false });
      await db.sync();
      await db.sync();
      await thing.create({ ...VALUES, ...values });
      const unchanged = await thing.update({ mood: 'calm' }, { where: { id: 1 } });
      const seen = [await thing.findAll({ raw: true }), unchanged, await db.query(local, { plain: true })];
      expect(db.connectionManager.pool.size > 0).toBe(!ours);
      return seen;
    }
    const expected = await observe(false);
    expect(expected[0]).toMatchObject([{ big: VALUES.big, moment: VALUES.moment }]);
    expect(await observe('eager')).toEqual(expected);
    expect(await observe('lazy')).toEqual(expected);
  },
);
