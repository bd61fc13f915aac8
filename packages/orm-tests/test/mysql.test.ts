import { startMysql } from '@pool/testbed';
import { describeOrms } from './orm-suite.js';
import { ON_MYSQL } from './orms.js';

describeOrms(ON_MYSQL, {
  start: startMysql,
  backendSql: 'select connection_id() as id',
  killSql: (id) => `kill ${id}`,
  manyRowsSql: `with recursive digits (n) as (select 0 union all select n + 1 from digits where n < 299)
    select a.n as id, repeat('x', 2000) as label from digits a, digits b`,
  // MySQL has no row-level security. A view over a function of the variable is its usual stand-in.
  tenants: {
    schema: [
      "create table all_notes as select 't0' as owner union select 't1' union select 't2'",
      'create function tenant() returns text no sql return @tenant',
      'create view notes as select * from all_notes where owner = tenant()',
    ],
    rowsWithoutTenant: 0,
    settings: (owner) => ({ tenant: owner }),
  },
});
