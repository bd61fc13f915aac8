import type { Client, Opener, Reader } from '../clients/client.js';
import { dropInMssql, mssql, mssqlProcedures, stockMssql } from '../clients/mssql.js';
import { dropInMysql2, mariadb, mysql2 } from '../clients/mysql.js';
import {
  onMssql,
  onMysql,
  onPostgres,
  onPostgresWithParser,
  withTemplates,
  withText,
} from '../clients/ours.js';
import { dropInPg, pgConfigObjects, pgText, postgresJs, stockPg } from '../clients/postgres.js';
import { asTenantRole, MSSQL_USERS, POINT_READ, USERS } from '../dataset.js';
import {
  at1Ms,
  callersLabel,
  onBothLinks,
  onLoopback,
  OURS,
  parity,
  times,
  type Group,
  type LinkTarget,
  type Scenario,
  type ServerName,
} from '../scenario.js';
import * as work from '../workloads.js';

const WITH_PARSER = `${OURS} (custom parser)`;
const NO_GRANT = `${OURS} (no grant)`;
const PG_POOL = 'pg.Pool';
const PG_NAMED = 'pg.Pool (named statements)';
const POSTGRES_JS = 'postgres.js';
const MYSQL2 = ['mysql2 (query)', 'mysql2 (execute)'] as const;
const MSSQL = ['mssql', 'mssql (no validation)'] as const;
const UNVALIDATED = { validateConnection: 'socket' };

const PG_PAIR = { [OURS]: withText(onPostgres), [PG_POOL]: pgText(stockPg) };
const PG_STOCK = { ...PG_PAIR, [PG_NAMED]: pgText(stockPg, { named: true }) };
const PG_ALL = { ...PG_STOCK, [POSTGRES_JS]: postgresJs };
const MYSQL_STOCK = {
  [OURS]: withText(onMysql, String),
  [MYSQL2[0]]: mysql2('query'),
  [MYSQL2[1]]: mysql2('execute'),
};
const MYSQL_LOGINS = { ...MYSQL_STOCK, [NO_GRANT]: withText((url) => onMysql(asTenantRole(url)), String) };
const NO_GRANT_PARITY = { ...parity(...MYSQL2), of: NO_GRANT };
const MYSQL_ALL = { ...MYSQL_LOGINS, 'mariadb (execute)': mariadb('execute') };

/** Gives the maker of one group's scenarios on one server. */
function on(server: ServerName, group: Group) {
  return <C extends Reader = Reader>(
    name: string,
    what: string,
    callers: number,
    workload: work.Workload<C>,
    clients: Record<string, Opener<NoInfer<C>>>,
    ...targets: LinkTarget[]
  ): Scenario[] =>
    onBothLinks({
      name,
      title: `${what}, ${callersLabel(callers)}`,
      group,
      server,
      contestants: work.contest(callers, workload, clients),
      targets,
    });
}

const points = work.pointReads();
const TRANSACTIONS_OF = 'transactions of a read and an update';
const [pgReads, mysqlReads] = [on('postgres', 'reads'), on('mysql', 'reads')];

// prettier-ignore
export const READS: Scenario[] = [
  ...[1, 10, 50].map((callers) =>
    pgReads(`pg-point-${callers}`, 'point reads', callers, points, PG_ALL, times(1.2, PG_POOL), times(1, POSTGRES_JS))),
  pgReads('pg-point-200', 'point reads', 200, points, PG_ALL, times(5, PG_POOL), times(1.2, POSTGRES_JS)),
  pgReads('pg-rows-100', '100-row reads', 200, work.rangeReads(100), { ...PG_ALL, [WITH_PARSER]: withText(onPostgresWithParser) },
    times(1.1, POSTGRES_JS), { ...times(1.1, POSTGRES_JS), of: WITH_PARSER }),
  pgReads('pg-rows-100000', '100,000-row reads', 1, work.rangeReads(USERS), { ...PG_PAIR, [POSTGRES_JS]: postgresJs }, times(1.1, POSTGRES_JS)),
  mysqlReads('mysql-point-1', 'point reads', 1, points, MYSQL_STOCK, parity(...MYSQL2)),
  mysqlReads('mysql-point-200', 'point reads', 200, points, MYSQL_ALL, onLoopback(times(1.5, ...MYSQL2)), at1Ms(times(3, ...MYSQL2)), NO_GRANT_PARITY),
  mysqlReads('mysql-rows-100', '100-row reads', 200, work.rangeReads(100), MYSQL_STOCK, parity(...MYSQL2)),
].flat();

// prettier-ignore
export const TRANSACTIONS: Scenario[] = [
  on('postgres', 'transactions')<Client>('pg-transaction', TRANSACTIONS_OF, 50, work.transactions, PG_ALL,
    times(1.8, PG_POOL), times(1.4, POSTGRES_JS)),
  on('mysql', 'transactions')<Client>('mysql-transaction', TRANSACTIONS_OF, 50, work.transactions, MYSQL_LOGINS,
    onLoopback(times(1.2, ...MYSQL2)), at1Ms(times(1.6, ...MYSQL2)), NO_GRANT_PARITY),
].flat();

const [pg, mysql, sqlServer] = [on('postgres', 'everyday'), on('mysql', 'everyday'), on('mssql', 'everyday')];

// prettier-ignore
export const EVERYDAY: Scenario[] = [
  pg<Client>('pg-insert', 'inserts', 50, work.inserts, PG_STOCK, times(1.2, PG_POOL)),
  pg<Client>('pg-lease', 'one query per lease', 50, work.leasedReads, PG_PAIR, parity(PG_POOL)),
  pg('pg-unique', 'SQL that never repeats', 50, work.neverRepeated, PG_PAIR, parity(PG_POOL)),
  pg('pg-slow-statements', 'quick reads among 5 % slow statements', 50, work.amongSlowStatements('pg_sleep(0.02)'), PG_PAIR, parity(PG_POOL)),
  pg('pg-skew', 'a query whose generic plan is bad', 10, work.skewedReads, PG_PAIR, parity(PG_POOL)),
  mysql<Client>('mysql-insert', 'inserts', 50, work.inserts, MYSQL_STOCK, parity(...MYSQL2)),
  sqlServer('mssql-point', 'point reads', 10, work.pointReads(POINT_READ, MSSQL_USERS),
    { [OURS]: withTemplates(onMssql), [MSSQL[0]]: mssql(stockMssql), [MSSQL[1]]: mssql(stockMssql, UNVALIDATED) }, parity(...MSSQL)),
].flat();

const [pgDropIn, mysqlDropIn] = [on('postgres', 'drop-ins'), on('mysql', 'drop-ins')];
const PG_DROP_IN = { [OURS]: pgText(dropInPg), [PG_POOL]: pgText(stockPg) };
const mysqlPair = (method: 'query' | 'execute') => ({
  [OURS]: mysql2(method, dropInMysql2),
  mysql2: mysql2(method),
});

// prettier-ignore
export const DROP_INS: Scenario[] = [
  pgDropIn('drop-in-pg-query', 'pool.query with rowMode and types', 200, points,
    { [OURS]: pgConfigObjects(dropInPg), [PG_POOL]: pgConfigObjects(stockPg) }, parity(PG_POOL)),
  pgDropIn<Client>('drop-in-pg-transaction', TRANSACTIONS_OF, 50, work.transactions, PG_DROP_IN,
    onLoopback(times(1.2, PG_POOL)), at1Ms(times(1.3, PG_POOL))),
  mysqlDropIn('drop-in-mysql-query', 'pool.query', 200, points, mysqlPair('query'), parity('mysql2')),
  mysqlDropIn<Client>('drop-in-mysql-transaction', `${TRANSACTIONS_OF} by execute`, 50, work.transactions, mysqlPair('execute'), parity('mysql2')),
  on('mssql', 'drop-ins')('drop-in-mssql-procedure', 'stored procedures', 10, work.pointReads('find_user', MSSQL_USERS),
    { [OURS]: mssqlProcedures(dropInMssql), [MSSQL[0]]: mssqlProcedures(stockMssql), [MSSQL[1]]: mssqlProcedures(stockMssql, UNVALIDATED) }, parity(...MSSQL)),
].flat();
