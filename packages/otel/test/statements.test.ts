import { inspect } from 'node:util';
import { SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { createCluster, sql } from '@pool/core';
import { mysql2Driver } from '@pool/mysql2';
import { instrumentCluster, instrumentPool } from '@pool/otel';
import { pgDriver } from '@pool/pg';
import { sharedDatabase } from '@pool/testbed';
import { beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { openPool, startPrometheus } from './fixtures.js';

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
beforeEach(() => exporter.reset());

let url;
beforeAll(async () => void (url = await sharedDatabase('postgres')));

const inTrace = (work) => trace.getTracer('test').startActiveSpan('request', work);
const statementSpans = () => exporter.getFinishedSpans().filter(({ kind }) => kind === SpanKind.CLIENT);

test('each statement has a span under its own caller, batched or not', async () => {
  const pool = openPool({ max: 2 }, pgDriver(url));
  instrumentPool(pool);
  const rowsOf = new Map();
  const read = (rows) =>
    inTrace((span) => {
      rowsOf.set(span.spanContext().spanId, rows);
      return pool.query(sql`select 'hunter2' from pg_am limit ${rows}`);
    });
  while (pool.stats().batches === 0) await Promise.all(Array.from({ length: 50 }, (_, at) => read(at % 4)));

  const spans = statementSpans();
  const seen = spans.map((span) => [span.parentSpanContext.spanId, span.attributes['pool.row_count']]);
  expect(spans).toHaveLength(rowsOf.size);
  expect(new Map(seen)).toEqual(rowsOf);
  expect(spans[0]).toMatchObject({ name: 'SELECT', attributes: { 'db.system.name': 'postgresql' } });
  expect(spans[0].attributes['db.query.text']).toMatch(/^select \? from/);
});

test.each([
  ['postgres', pgDriver, '42P01'],
  ['mysql', mysql2Driver, '1146'],
])(
  "a failure on %s has the server's code, and none of its text",
  { timeout: 300_000 },
  async (kind, driver, code) => {
    const { meterProvider, scrape } = await startPrometheus();
    const pool = openPool({}, driver(await sharedDatabase(kind)));
    instrumentPool(pool, { meterProvider });
    await pool.query('select 1');
    await expect(inTrace(() => pool.query("select 'hunter2' from missing"))).rejects.toThrow('missing');

    const [{ attributes, status, events }, ...others] = statementSpans();
    expect(others).toEqual([]);
    expect(attributes).toMatchObject({ 'error.type': code, 'db.response.status_code': code });
    expect(status).toEqual({ code: SpanStatusCode.ERROR });
    expect(inspect([attributes, events])).not.toContain('hunter2');
    expect(await scrape()).toMatchObject({
      pool_statements_total: 1,
      [`pool_statements_total ${code}`]: 1,
      db_client_operation_duration_count: 1,
      [`db_client_operation_duration_count ${code}`]: 1,
    });
  },
);

test('without statement spans, a statement is still timed, in seconds', async () => {
  const { meterProvider, scrape } = await startPrometheus();
  const pool = openPool({}, pgDriver(url));
  instrumentPool(pool, { meterProvider, statementSpans: false });
  await inTrace(() => pool.query('select pg_sleep(0.02)'));
  expect(statementSpans()).toEqual([]);
  expect((await scrape()).db_client_operation_duration_sum).toSatisfy((sum) => sum >= 0.019 && sum < 19);

  await expect(pool.query('select pg_sleep(20)', [], { timeoutMs: 200 })).rejects.toThrow();
  expect((await scrape()).pool_query_timeouts_total).toBe(1);
});

test('reports a cluster and its pools, until it closes', async () => {
  const { meterProvider, scrape } = await startPrometheus();
  const [primary, replica] = ['main', 'copy'].map((name) => openPool({ name }, pgDriver(url)));
  const db = createCluster({ name: 'shop', primary, replicas: [replica] });
  instrumentCluster(db, { meterProvider });
  instrumentCluster(db, { meterProvider });
  await vi.waitUntil(async () => (await db.replica.query('select 1'), db.stats().replicaReads === 2), 20_000);
  expect(await scrape('shop')).toMatchObject({
    'pool_cluster_reads_total replica': 2,
    'pool_cluster_reads_total primary': db.stats().primaryReads,
    'pool_cluster_replicas up': 1,
    'pool_cluster_replicas down': 0,
    pool_cluster_promotions_total: 0,
  });
  expect((await scrape('copy')).pool_statements_total).toBe(2);
  await db.close();
  expect((await scrape('shop'))['pool_cluster_replicas up']).toBe(0);
  expect(() => instrumentCluster(primary)).toThrow('needs a cluster');
});
