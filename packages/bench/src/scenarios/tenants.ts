import { onPostgres } from '../clients/ours.js';
import { pgText, stockPg } from '../clients/postgres.js';
import { asTenantRole, expectEqual, idFor, TASKS, TENANTS } from '../dataset.js';
import { underLoad } from '../measure/load.js';
import {
  at1Ms,
  onBothLinks,
  onLoopback,
  OURS,
  parity,
  times,
  type Contestant,
  type Round,
} from '../scenario.js';

const CALLERS = 200;
const READ = 'select id, title from tasks where id = $1';

/** The policy hides the row unless the right tenant is set. */
function reading(read: (tenant: string, id: number) => PromiseLike<{ rows: unknown[] }>): Round {
  return underLoad(CALLERS, {
    start: (n) => read(String(idFor(n, TASKS) % TENANTS), idFor(n, TASKS)),
    finish: ({ rows }, n) =>
      expectEqual((rows[0] as { id: number } | undefined)?.id, idFor(n, TASKS), 'task'),
  });
}

const withSettings: Contestant = async (url) => {
  const pool = await onPostgres(asTenantRole(url));
  return reading((tenant, id) => pool.query(READ, [id], { settings: { 'app.tenant': tenant } }));
};

function inTransaction(named: boolean): Contestant {
  return async (url) => {
    const client = await pgText(stockPg, { named })(asTenantRole(url));
    const [set, read] = [
      client.statement("select set_config('app.tenant', $1, true)"),
      client.statement(READ),
    ];
    return reading((tenant, id) =>
      client.transaction(async (session) => {
        await set([tenant], session);
        return read([id], session);
      }),
    );
  };
}

export const TENANT_READS = onBothLinks({
  name: 'pg-tenant',
  title: `a tenant's point read under row-level security, ${CALLERS} callers`,
  group: 'transactions',
  server: 'postgres',
  contestants: {
    [OURS]: withSettings,
    'pg.Pool': inTransaction(false),
    'pg.Pool (named statements)': inTransaction(true),
  },
  targets: [onLoopback(parity('pg.Pool')), at1Ms(times(10, 'pg.Pool'))],
});
