import { sql } from '@pool/core';
import { ConnectionPool } from '@pool/mssql/compat';
import { createPool as createMysqlPool } from '@pool/mysql2/compat/promise';
import { instrumentPool } from '@pool/otel';
import { pgDriver } from '@pool/pg';
import { Pool } from '@pool/pg/compat';
import { sharedDatabase } from '@pool/testbed';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { openPool, startPrometheus } from './fixtures.js';

let url;
beforeAll(async () => void (url = await sharedDatabase('postgres')));

test('reports batches and resets, and no value or password', async () => {
  const { meterProvider, scrape, text } = await startPrometheus();
  const pool = openPool({ max: 2 }, pgDriver(url));
  instrumentPool(pool, { meterProvider });

  const read = () => pool.query(sql`select ${'hunter2'}::text`);
  while (pool.stats().batches === 0) await Promise.all(Array.from({ length: 50 }, read));
  await pool.use((lease) => lease.query("set application_name = 'hunter2'"));
  await vi.waitUntil(() => pool.stats().resets > 0, 10_000);

  const { batches, batchedReads, acquired, resets } = pool.stats();
  expect(await scrape()).toMatchObject({
    pool_batch_size_count: batches,
    pool_batch_size_sum: batchedReads,
    pool_acquires_total: acquired,
    pool_resets_total: resets,
  });
  for (const secret of ['hunter2', new URL(url).password].filter(Boolean))
    expect(await text()).not.toContain(secret);
});

const DROP_INS = {
  postgres: (connectionString) => new Pool({ connectionString }),
  mysql: (uri) => createMysqlPool(uri),
  mssql: (connectionString) => new ConnectionPool(connectionString).connect(),
};

test.each(Object.keys(DROP_INS))('takes the drop-in pool for %s', { timeout: 300_000 }, async (kind) => {
  const { meterProvider, scrape } = await startPrometheus();
  const pool = await DROP_INS[kind](await sharedDatabase(kind));
  onTestFinished(() => pool.corePool.close());
  instrumentPool(pool, { meterProvider });
  await pool.query('select 1 as one');
  expect(await scrape(pool.corePool.name)).toMatchObject({
    limit: 10,
    pool_acquires_total: 1,
    wait_time_count: 1,
  });
});
