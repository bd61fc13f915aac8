import type { Client, Opener, Reader } from '../clients/client.js';
import { dropInMssql, mssql, stockMssql } from '../clients/mssql.js';
import { mariadb, mysql2 } from '../clients/mysql.js';
import { onMssql, onMysql, onPostgres, withTemplates, withText } from '../clients/ours.js';
import { pgNamed, pgText, postgresJs, stockPg } from '../clients/postgres.js';
import { MSSQL_USERS, POINT_READ, USERS } from '../dataset.js';
import {
  callersLabel,
  OURS,
  times,
  type Group,
  type Scenario,
  type ServerName,
  type Target,
} from '../scenario.js';
import * as work from '../workloads.js';

const TEMPLATES = `${OURS} (sql template)`;
const DROP_IN = `${OURS} (drop-in)`;
const PG_POOL = 'pg.Pool';
const POSTGRES_JS = 'postgres.js';
const MYSQL2 = ['mysql2 (query)', 'mysql2 (execute)'] as const;
const MARIADB = ['mariadb (query)', 'mariadb (execute)'] as const;

const PG_PAIR = { [OURS]: withText(onPostgres), [PG_POOL]: pgText(stockPg) };
const PG_RIVALS = { ...PG_PAIR, 'pg.Pool (named statements)': pgNamed, [POSTGRES_JS]: postgresJs };
const PG_ALL = { ...PG_RIVALS, [TEMPLATES]: withTemplates(onPostgres) };
const MYSQL_PAIR = { [OURS]: withText(onMysql, String), [MYSQL2[0]]: mysql2('query') };
const MYSQL_OWN = { ...MYSQL_PAIR, [MYSQL2[1]]: mysql2('execute') };
const MYSQL_RIVALS = { ...MYSQL_OWN, [MARIADB[0]]: mariadb('query'), [MARIADB[1]]: mariadb('execute') };
const MYSQL_ALL = { ...MYSQL_RIVALS, [TEMPLATES]: withTemplates(onMysql) };
const MSSQL_ALL = {
  [OURS]: withTemplates(onMssql),
  [DROP_IN]: mssql(dropInMssql),
  mssql: mssql(stockMssql),
  'mssql (no validation)': mssql(stockMssql, { validateConnection: 'socket' }),
};

const DATABASES: Record<ServerName, string> = {
  postgres: 'PostgreSQL',
  'postgres-delayed': 'PostgreSQL at 1 ms round-trip time',
  mysql: 'MySQL',
  mssql: 'SQL Server stand-in',
};

/** Gives the maker of one group's scenarios on one server. */
export function on(server: ServerName, group: Group) {
  return <C extends Reader = Reader>(
    name: string,
    what: string,
    callers: number,
    workload: work.Workload<C>,
    clients: Record<string, Opener<NoInfer<C>>>,
    ...targets: Target[]
  ): Scenario => ({
    name,
    title: `${DATABASES[server]}: ${what}, ${callersLabel(callers)}`,
    group,
    server,
    contestants: work.contest(callers, workload, clients),
    targets,
  });
}

const points = work.pointReads();
const PG_POINT_TARGETS: [callers: number, ...Target[]][] = [
  [1, times(1.2, PG_POOL)],
  [10, times(1.2, PG_POOL)],
  [50, times(3, PG_POOL), times(1, POSTGRES_JS)],
  [200, times(5, PG_POOL), times(1.3, POSTGRES_JS)],
];

const pgReads = on('postgres', 'reads');
const delayedReads = on('postgres-delayed', 'reads');
const mysqlReads = on('mysql', 'reads');

// prettier-ignore
export const READS: Scenario[] = [
  ...PG_POINT_TARGETS.map(([callers, ...targets]) =>
    pgReads(`pg-point-${callers}`, 'point reads', callers, points, PG_ALL, ...targets)),
  ...PG_POINT_TARGETS.map(([callers, ...targets]) =>
    pgReads(`pg-mix-${callers}`, 'a mix of 20 point reads', callers, work.mixedReads, PG_RIVALS, ...targets)),
  ...[1, 200].map((callers) => delayedReads(`pg-rtt-${callers}`, 'point reads', callers, points, PG_RIVALS)),
  pgReads('pg-rows-100', '100-row reads', 200, work.rangeReads(100), PG_RIVALS, times(1.8, PG_POOL)),
  mysqlReads('mysql-point-1', 'point reads', 1, points, MYSQL_RIVALS, times(1, ...MYSQL2)),
  mysqlReads('mysql-point-200', 'point reads', 200, points, MYSQL_ALL, times(2, ...MYSQL2, ...MARIADB)),
];

const pg = on('postgres', 'everyday');
const mysql = on('mysql', 'everyday');

const PARITY: [name: string, what: string, callers: number, work.Workload<Client>][] = [
  ['insert', 'inserts', 50, work.inserts],
  ['transaction', 'transactions of a read and an update', 50, work.transactions],
  ['lease', 'one query per lease', 50, work.leasedReads],
  ['unique', 'SQL that never repeats', 50, work.neverRepeated],
  ['rows-100000', '100,000-row results', 1, work.rangeReads(USERS)],
];

const RESETS = 'a session reset after every read';
const SLOW = 'quick reads among 5 % slow';
const everyOneReset: Target = { metric: 'resets', atLeast: 0.99 };
const noWorseTail = (...against: string[]): Target => ({ metric: 'p99Ms', atMost: 1, against });
const oneRoundTrip = (of: string): Target => ({ metric: 'roundTrips', of, atMost: 1.01 });

// prettier-ignore
export const EVERYDAY: Scenario[] = [
  ...PARITY.map(([name, ...rest]) => pg(`pg-${name}`, ...rest, PG_PAIR, times(1, PG_POOL))),
  pg('pg-reset', RESETS, 50, work.dirtyingReads("set_config('app.user', name, false)"), PG_PAIR, times(0.9, PG_POOL), everyOneReset),
  pg('pg-slow-statements', `${SLOW} statements`, 50, work.amongSlowStatements('pg_sleep(0.02)'), PG_PAIR, noWorseTail(PG_POOL)),
  pg('pg-slow-values', `${SLOW} runs of the same statement`, 50, work.amongSlowValues, PG_PAIR, noWorseTail(PG_POOL)),
  pg('pg-skew', 'a query whose generic plan is bad', 10, work.skewedReads, PG_RIVALS, times(0.9, PG_POOL)),
  ...PARITY.map(([name, ...rest]) => name === 'unique'
    ? mysql(`mysql-${name}`, ...rest, MYSQL_PAIR, times(1, MYSQL2[0]))
    : mysql(`mysql-${name}`, ...rest, MYSQL_OWN, times(1, ...MYSQL2))),
  mysql('mysql-reset', RESETS, 50, work.dirtyingReads('@seen := id'), MYSQL_PAIR, everyOneReset),
  mysql('mysql-slow-statements', `${SLOW} statements`, 50, work.amongSlowStatements('sleep(0.02)'), MYSQL_PAIR),
  on('mssql', 'everyday')('mssql-round-trips', 'point reads', 10, work.pointReads(POINT_READ, MSSQL_USERS), MSSQL_ALL, oneRoundTrip(OURS), oneRoundTrip(DROP_IN)),
];
