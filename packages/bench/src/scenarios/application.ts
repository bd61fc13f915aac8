import { AsyncLocalStorage } from 'node:async_hooks';
import type { Tenancy } from '../application/service.js';
import { Child } from '../child.js';
import { dropInPg, dropInPgWith, openPgPool, stockPg, type PgModule } from '../clients/postgres.js';
import { asTenantRole } from '../dataset.js';
import type { LoadOrder } from '../http-load.js';
import type { Figures } from '../metrics.js';
import { at1Ms, onBothLinks, OURS, parity, times, type Contestant, type Scenario } from '../scenario.js';

const USERS = 100;
/** A request does more than a query, so a round is longer: this many durations flat out, and as many at a fixed rate. */
const DURATIONS = 3;
const PG_POOL = 'pg.Pool';
const tenants = new AsyncLocalStorage<number>();

function service(module: PgModule, tenancy: Tenancy): Contestant {
  return async (url) => {
    const tracing = (await import('../application/tracing.js')).startTracing();
    const pool = await openPgPool(module, tenancy === 'filter only' ? url : asTenantRole(url));
    const { startService } = await import('../application/service.js');
    const port = await startService(pool, tracing.tracer, tenancy, tenants);
    const load = new Child<LoadOrder>('The load generator', 'http-load.js');

    return async (durationMs) => {
      const before = { spans: await tracing.spanCount(), cpu: process.cpuUsage() };
      const figures = await load.ask<Figures>({ port, users: USERS, durationMs: durationMs * DURATIONS });
      const { operations = NaN } = figures;
      const { user, system } = process.cpuUsage(before.cpu);
      const spans = ((await tracing.spanCount()) - before.spans) / operations;
      if (!(spans >= 2)) throw new Error(`The tracer missed statements: ${spans} spans for each request`);
      return { ...figures, spans, cpuUs: (user + system) / operations };
    };
  };
}

const common = { group: 'application', server: 'postgres' } as const;
const settings = () => ({ 'app.tenant': tenants.getStore() });

export const APPLICATION: Scenario[] = [
  ...onBothLinks({
    ...common,
    name: 'app',
    title: `a traced multi-tenant HTTP service on Kysely, ${USERS} users`,
    contestants: {
      [OURS]: service(dropInPgWith({ lazyBorrow: true }), 'filter only'),
      [`${OURS} (no lazyBorrow)`]: service(dropInPg, 'filter only'),
      [PG_POOL]: service(stockPg, 'filter only'),
    },
    targets: [at1Ms(times(2, PG_POOL)), { ...parity(PG_POOL), of: `${OURS} (no lazyBorrow)` }],
  }),
  ...onBothLinks({
    ...common,
    name: 'app-rls',
    title: 'the same under row-level security, by settings against a transaction for each request',
    contestants: {
      [OURS]: service(dropInPgWith({ lazyBorrow: true, settings }), 'pool settings'),
      [PG_POOL]: service(stockPg, 'set in a transaction'),
    },
    targets: [parity(PG_POOL)],
    roundsFactor: 0.6,
  }),
];
