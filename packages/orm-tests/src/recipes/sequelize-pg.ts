import { Pool, type CustomTypesConfig, type PoolClient, type PoolConfig } from '@pool/pg/compat';
import type { Sequelize } from 'sequelize';

/** What Sequelize's typings leave out. */
interface Untyped {
  options: { timezone: string; databaseVersion: string };
  connectionManager: CustomTypesConfig & { _refreshDynamicOIDs(client: object): Promise<void> };
}

/** Sequelize takes no pool, so its connection manager borrows from ours. Call `pool.end()` after `db.close()`. */
export function sequelizeOnPg(db: Sequelize, config?: PoolConfig): Pool {
  const { connectionManager: manager, options } = db as Sequelize & Untyped;
  const { host, port, database, username, password, dialectOptions } = db.config;
  const zone = db.escape(options.timezone);
  const pool = new Pool({
    ...{ host, port: Number(port), database, user: username, password: password ?? undefined },
    ...dialectOptions,
    ...config,
    types: { getTypeParser: manager.getTypeParser.bind(manager) },
    // What Sequelize does to a connection of its own. Its escaping relies on the first setting.
    // eslint-disable-next-line @typescript-eslint/no-misused-promises -- the pool awaits it
    async onConnect(client) {
      await client.query('set standard_conforming_strings = on');
      await client.query(`set time zone ${/^'[+-]/.test(zone) ? `interval ${zone} hour to minute` : zone}`);
      const { rows } = await client.query<{ server_version: string }>('show server_version');
      options.databaseVersion = `${parseInt(rows[0]?.server_version ?? '')}.0.0`;
      await manager._refreshDynamicOIDs(client);
    },
  });
  manager.getConnection = () => pool.connect();
  manager.releaseConnection = (client: PoolClient) => client.release();
  manager.destroyConnection = (client: PoolClient) => {
    client.release(true);
    return Promise.resolve();
  };
  return pool;
}
