import { startMysql } from './mysql.js';
import { startPostgres } from './postgres.js';

export const startByKind = {
  postgres: () => startPostgres(),
  mysql: () => startMysql({ flavor: 'mysql' }),
  mariadb: () => startMysql({ flavor: 'mariadb' }),
  mssql: (): Promise<never> => Promise.reject(new Error('Set MSSQL_URL to the URL of a SQL Server')),
};

export type ServerKind = keyof typeof startByKind;

export function serverKind(name: string | undefined): ServerKind {
  if (name && Object.hasOwn(startByKind, name)) return name as ServerKind;
  throw new Error(`Name one of ${Object.keys(startByKind).join(', ')}, not "${name ?? ''}"`);
}
