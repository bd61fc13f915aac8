import { once } from 'node:events';
import { createBudget } from '@pool/core';
import { instrumentPool } from '@pool/otel';
import { expect, test, vi } from 'vitest';
import { memoryDriver, openPool, startPrometheus } from './fixtures.js';

async function instrumented(options?, driver?) {
  const prometheus = await startPrometheus();
  const pool = openPool(options, driver);
  const stop = instrumentPool(pool, { meterProvider: prometheus.meterProvider });
  return { pool, stop, ...prometheus };
}

test('levels follow the pool from one scrape to the next', async () => {
  const { pool, scrape } = await instrumented({ max: 2, minIdle: 1 });
  const leases = [await pool.acquire(), await pool.acquire()];
  const waiter = pool.acquire();
  expect(await scrape()).toMatchObject({
    'count used': 2,
    'count idle': 0,
    pending_requests: 1,
    limit: 2,
    idle_max: 2,
    idle_min: 1,
    create_time_count: 2,
  });

  for (const lease of leases) lease.release();
  (await waiter).release();
  pool.configure({ max: 5 });
  expect(await scrape()).toMatchObject({
    'count used': 0,
    'count idle': 2,
    pending_requests: 0,
    limit: 5,
    wait_time_count: 3,
    use_time_count: 3,
    pool_acquires_total: 3,
  });
});

test('times are in seconds, and a timeout is not a successful wait', async () => {
  const { pool, scrape } = await instrumented({ max: 1 });
  const startedAt = performance.now();
  const lease = await pool.acquire();
  await expect(pool.acquire({ timeoutMs: 30 })).rejects.toMatchObject({ code: 'POOL_ACQUIRE_TIMEOUT' });
  lease.release();
  const elapsed = (performance.now() - startedAt) / 1000;

  const samples = await scrape();
  expect(samples).toMatchObject({ timeouts_total: 1, wait_time_count: 1, 'use_time_bucket 0.01': 0 });
  for (const seconds of [samples.use_time_sum, samples.pool_wait_time_total]) {
    expect(seconds).toBeGreaterThan(0.025);
    expect(seconds).toBeLessThanOrEqual(elapsed);
  }
});

test('counts evictions by reason, and failed connects', async () => {
  const connect = vi.fn(memoryDriver.connect).mockRejectedValueOnce(new Error('refused'));
  const { pool, scrape } = await instrumented({ max: 1 }, { ...memoryDriver, connect });
  (await pool.acquire()).evict();
  (await pool.acquire()).evict();
  (await pool.acquire()).release();
  pool.softEvict();
  expect(await scrape()).toMatchObject({
    'pool_evictions_total requested': 2,
    'pool_evictions_total soft-evict': 1,
    pool_connect_failures_total: 1,
  });
});

test('counts a leak without silencing its warning', async () => {
  const { pool, scrape } = await instrumented({ leakThresholdMs: 10 });
  const warned = once(process, 'warning');
  const leaked = await pool.acquire();
  expect((await warned)[0].code).toBe('POOL_LEAK');
  expect((await scrape()).pool_leaks_total).toBe(1);
  leaked.release();
});

test('a closed pool reads 0, keeps its totals and is no longer asked', async () => {
  const { pool, scrape } = await instrumented({ minIdle: 1, max: 1 });
  await pool.use(() => undefined);
  expect(await scrape()).toMatchObject({ 'count idle': 1, limit: 1 });
  await pool.use(() => undefined);
  await pool.close();

  const stats = vi.spyOn(pool, 'stats');
  expect(await scrape()).toMatchObject({
    'count idle': 0,
    limit: 0,
    idle_max: 0,
    idle_min: 0,
    pool_acquires_total: 2,
    use_time_count: 2,
    'pool_evictions_total pool-closed': 1,
  });
  expect(stats).not.toHaveBeenCalled();
});

test('a pool that had already closed reads 0', async () => {
  const { pool, scrape, meterProvider } = await instrumented();
  await pool.close();
  instrumentPool(pool, { meterProvider });
  expect((await scrape()).limit).toBe(0);
});

test('a pool that replaces one of the same name carries its series on', async () => {
  const { pool, scrape, meterProvider } = await instrumented({ max: 3 });
  await pool.use(() => undefined);
  const successor = openPool({ max: 4 });
  instrumentPool(successor, { meterProvider });
  instrumentPool(openPool({ name: 'other', max: 9 }), { meterProvider });
  expect((await scrape()).limit).toBe(7);

  await pool.close();
  await successor.use(() => undefined);
  expect(await scrape()).toMatchObject({ limit: 4, pool_acquires_total: 2 });
  expect(await scrape('other')).toMatchObject({ limit: 9, pool_acquires_total: 0 });
});

test('nothing is counted twice, or while stopped', async () => {
  const { pool, stop, scrape, meterProvider } = await instrumented();
  instrumentPool({ corePool: pool }, { meterProvider });
  await pool.use(() => undefined);
  stop();
  await pool.use(() => undefined);
  instrumentPool(pool, { meterProvider });
  stop();
  await pool.use(() => undefined);
  expect(await scrape()).toMatchObject({ limit: 10, pool_acquires_total: 2, use_time_count: 2 });
});

test.each([undefined, {}, { query() {} }])('refuses %o, which is not a pool', (target) => {
  expect(() => instrumentPool(target)).toThrow(/needs a pool from createPool/);
});

test('shows low-priority callers, and a budget that does not add up over its pools', async () => {
  const budget = createBudget({ max: 2 });
  const { pool, scrape, meterProvider } = await instrumented({ budget });
  const other = openPool({ budget });
  instrumentPool(other, { meterProvider });
  const held = [await pool.acquire({ priority: 'low' }), await pool.acquire()];
  const waiter = other.acquire({ priority: 'low' });
  expect(await scrape()).toMatchObject({
    pool_budget_limit: 2,
    pool_budget_used: 2,
    pool_budget_waiting_pools: 1,
    pool_low_priority_used: 1,
    pool_low_priority_pending_requests: 1,
    pool_overloaded: 0,
    pool_silent_links_total: 0,
  });
  for (const lease of held) lease.release();
  (await waiter).release();
});
