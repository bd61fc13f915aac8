import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { sql } from '@pool/core';
import { instrumentPool } from '@pool/otel';
import { pool, suspend, switchTo } from './database.js';
import { reply, serve, type Routes } from './serve.js';

const prometheus = new PrometheusExporter({ preventServerStart: true });
instrumentPool(pool, { meterProvider: new MeterProvider({ readers: [prometheus] }) });

const routes: Routes = {
  async 'GET /notes'(_, response) {
    const { rows } = await pool.query(sql`select id, body from notes order by id desc limit 20`);
    reply(response, 200, rows);
  },
  async 'POST /notes'(request, response) {
    const body = await text(request);
    const { rows } = await pool.query(sql`insert into notes (body) values (${body}) returning id, body`);
    reply(response, 201, rows[0]);
  },
  async 'GET /healthz'(_, response) {
    const { ok, status } = await pool.health();
    // A suspended pool will serve its callers, so the load balancer should keep sending them.
    reply(response, ok || status === 'suspended' ? 200 : 503, { status });
  },
  'GET /metrics': (request, response) => prometheus.getMetricsRequestHandler(request, response),
};

const adminRoutes: Routes = {
  async 'POST /suspend'(_, response) {
    await suspend();
    reply(response, 200, pool.stats());
  },
  async 'PUT /database'(request, response) {
    await switchTo(await text(request));
    reply(response, 200, pool.stats());
  },
  'POST /resume'(_, response) {
    pool.resume();
    reply(response, 200, pool.stats());
  },
};

await pool.ready();
await pool.query(sql`create table if not exists notes (id serial primary key, body text not null)`);

const { HOST = '127.0.0.1', PORT = 3000, ADMIN_PORT = 3001 } = process.env;
const stopRequested = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);
const admin = await serve('admin', adminRoutes, Number(ADMIN_PORT), '127.0.0.1');
const server = await serve('service', routes, Number(PORT), HOST);

// Requests that were accepted finish first, because they still need the pool.
await stopRequested;
console.log('stopping');
setTimeout(() => server.closeAllConnections(), 20_000).unref();
await once(server.close(), 'close');
admin.close();
await pool.close({ timeoutMs: 5000 });
