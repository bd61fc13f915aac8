export { adminQuery } from './admin-query.js';
export type { Authorities } from './certificates.js';
export { freePort } from './free-port.js';
export { mysqlFlavor, startMysql, type MysqlFlavor, type MysqlOptions, type MysqlServer } from './mysql.js';
export { startPgBouncer, type PgBouncerOptions } from './pgbouncer.js';
export { startPostgres, type PostgresServer } from './postgres.js';
export type { HaltOptions, Server, ServerOptions, Settings } from './server.js';
export { closeSharedDatabases, sharedDatabase } from './shared-database.js';
export * from './tds/index.js';
