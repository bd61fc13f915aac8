import { startMysql } from '@pool/testbed';
import { describeOrms } from './orm-suite.js';
import { ON_MYSQL } from './orms.js';

describeOrms(ON_MYSQL, {
  start: startMysql,
  backendSql: 'select connection_id() as id',
  killSql: (id) => `kill ${id}`,
  manyRowsSql: `with recursive digits (n) as (select 0 union all select n + 1 from digits where n < 299)
    select a.n as id, repeat('x', 2000) as label from digits a, digits b`,
});
