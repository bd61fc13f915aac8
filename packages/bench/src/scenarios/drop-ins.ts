import { dropInMysql2, mysql2 } from '../clients/mysql.js';
import { dropInPg, pgConfigObjects, pgText, stockPg } from '../clients/postgres.js';
import { OURS, times, type Scenario } from '../scenario.js';
import { pointReads } from '../workloads.js';
import { on } from './queries.js';

const pg = on('postgres', 'drop-ins');
const mysql = on('mysql', 'drop-ins');
const points = pointReads();

// prettier-ignore
export const DROP_INS: Scenario[] = [
  pg('drop-in-pg-text', 'pool.query with text', 200, points,
    { [OURS]: pgText(dropInPg), 'pg.Pool': pgText(stockPg) }, times(4, 'pg.Pool')),
  pg('drop-in-pg-config', 'pool.query with rowMode and types', 200, points,
    { [OURS]: pgConfigObjects(dropInPg), 'pg.Pool': pgConfigObjects(stockPg) }, times(4, 'pg.Pool')),
  mysql('drop-in-mysql-execute', 'pool.execute', 200, points,
    { [OURS]: mysql2('execute', dropInMysql2), mysql2: mysql2('execute') }, times(1.8, 'mysql2')),
  mysql('drop-in-mysql-query', 'pool.query', 200, points,
    { [OURS]: mysql2('query', dropInMysql2), mysql2: mysql2('query') }, times(1, 'mysql2')),
];
