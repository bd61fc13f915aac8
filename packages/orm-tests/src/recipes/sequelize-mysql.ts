import { promisify } from 'node:util';
import { createPool, type Pool, type PoolConnection, type PoolOptions } from '@pool/mysql2/compat';
import type { Sequelize } from 'sequelize';

/** What Sequelize's typings leave out. */
interface Untyped {
  options: { timezone: string };
  connectionManager: { constructor: { _typecast(field: unknown, next: () => unknown): unknown } };
}

/** Sequelize takes no pool, so its connection manager borrows from ours. Call `pool.end()` after `db.close()`. */
export function sequelizeOnMysql(db: Sequelize, config?: PoolOptions): Pool {
  const { connectionManager: manager, options } = db as Sequelize & Untyped;
  const { host, port, database, username, password, dialectOptions } = db.config;
  const pool = createPool({
    ...{ host, port: Number(port), database, user: username, password: password ?? undefined },
    // What Sequelize gives a connection of its own.
    flags: ['-FOUND_ROWS'],
    supportBigNumbers: true,
    timezone: options.timezone,
    typeCast: manager.constructor._typecast.bind(manager),
    ...dialectOptions,
    ...config,
  });
  pool.on('connection', (connection) => connection.query('set time_zone = ?', [options.timezone]));
  const borrow = promisify<PoolConnection>(pool.getConnection.bind(pool));
  manager.getConnection = () => borrow();
  manager.releaseConnection = (connection: PoolConnection) => connection.release();
  manager.destroyConnection = (connection: PoolConnection) => {
    connection.destroy();
    return Promise.resolve();
  };
  return pool;
}
