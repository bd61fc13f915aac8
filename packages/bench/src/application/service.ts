import type { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Tracer } from '@opentelemetry/api';
import { Kysely, PostgresDialect, sql, type Generated } from 'kysely';
import type { Pool } from 'pg';
import { LIST_LENGTH } from './requests.js';

interface Tables {
  projects: { id: number; tenant: number; name: string };
  tasks: { id: number; tenant: number; project: number; title: string; comments: number };
  comments: { id: Generated<number>; tenant: number; task: number; body: string };
}
type Route = (db: Kysely<Tables>, tenant: number, id: number) => Promise<unknown>;

/** How the database learns the tenant, if row-level security needs it to. Every query filters by it as well. */
export type Tenancy = 'filter only' | 'set in a transaction' | 'pool settings';

const ROUTES: Record<string, Route> = {
  task: (db, tenant, id) =>
    db
      .selectFrom('tasks')
      .select(['id', 'title'])
      .where('tenant', '=', tenant)
      .where('id', '=', id)
      .execute(),
  list: (db, tenant, project) =>
    db
      .selectFrom('tasks')
      .select(['id', 'title', 'comments'])
      .where('tenant', '=', tenant)
      .where('project', '=', project)
      .orderBy('id')
      .limit(LIST_LENGTH)
      .execute(),
  detail: (db, tenant, id) =>
    db
      .selectFrom('tasks')
      .innerJoin('projects', 'projects.id', 'tasks.project')
      .select(['tasks.id', 'title', 'name'])
      .where('tasks.tenant', '=', tenant)
      .where('tasks.id', '=', id)
      .execute(),
  comment: (db, tenant, task) =>
    inTransaction(db, async (tx) => {
      await tx.insertInto('comments').values({ tenant, task, body: 'Looks good to me.' }).execute();
      return tx
        .updateTable('tasks')
        .set((row) => ({ comments: row('comments', '+', 1) }))
        .where('tenant', '=', tenant)
        .where('id', '=', task)
        .returning('comments')
        .execute();
    }),
};

function inTransaction(db: Kysely<Tables>, work: (tx: Kysely<Tables>) => Promise<unknown>): Promise<unknown> {
  return db.isTransaction ? work(db) : db.transaction().execute(work);
}

/** Starts a small multi-tenant task tracker, and gives its port. */
export async function startService(
  pool: Pool,
  tracer: Tracer,
  tenancy: Tenancy,
  tenants: AsyncLocalStorage<number>,
): Promise<number> {
  const db = new Kysely<Tables>({ dialect: new PostgresDialect({ pool }) });

  function run(route: Route, tenant: number, id: number): Promise<unknown> {
    if (tenancy === 'filter only') return route(db, tenant, id);
    if (tenancy === 'pool settings') return tenants.run(tenant, route, db, tenant, id);
    return inTransaction(db, async (tx) => {
      await sql`select set_config('app.tenant', ${String(tenant)}, true)`.execute(tx);
      return route(tx, tenant, id);
    });
  }

  // A failure is left unhandled: it ends the process, and with it the benchmark.
  function serve({ url = '', headers }: IncomingMessage, response: ServerResponse): void {
    const [, name = '', id] = url.split('/');
    void tracer.startActiveSpan(name, async (span) => {
      const route = ROUTES[name];
      if (route === undefined) throw new Error(`No route for ${url}`);
      const answer = await run(route, Number(headers['x-tenant']), Number(id));
      response.setHeader('content-type', 'application/json').end(`${JSON.stringify(answer)}\n`);
      span.end();
    });
  }

  const server = createServer({ keepAliveTimeout: 0 }, serve);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}
