import { startMysql } from './mysql.js';
import { startPostgres } from './postgres.js';

export const startByKind = {
  postgres: () => startPostgres(),
  mysql: () => startMysql({ flavor: 'mysql' }),
  mariadb: () => startMysql({ flavor: 'mariadb' }),
  mssql: async () => (await import('./tds/index.js')).startTdsServer(),
};

export type ServerKind = keyof typeof startByKind;

export function serverKind(name: string | undefined): ServerKind {
  if (name && Object.hasOwn(startByKind, name)) return name as ServerKind;
  throw new Error(`Name one of ${Object.keys(startByKind).join(', ')}, not "${name ?? ''}"`);
}
