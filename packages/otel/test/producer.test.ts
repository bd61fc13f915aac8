import { expect, test } from 'vitest';
import { PoolMetricProducer } from '../src/producer.js';
import { openPool, startPrometheus } from './fixtures.js';

test("a pool's series leave the scrape when it closes", async () => {
  const producer = new PoolMetricProducer();
  const { scrape, text } = await startPrometheus({ metricProducers: [producer] });
  const pools = [openPool({ name: 'a', max: 3 }), openPool({ name: 'b', max: 4 })];
  for (const pool of pools) {
    producer.instrumentPool(pool);
    await pool.use(() => undefined);
  }
  expect((await text()).match(/^# TYPE db_client_connection_limit /gm)).toHaveLength(1);
  expect(await scrape('a')).toMatchObject({ limit: 3, use_time_count: 1 });

  await pools[0].close();
  expect(await scrape('a')).toEqual({});
  expect(await scrape('b')).toMatchObject({ limit: 4, use_time_count: 1 });
  await pools[1].close();
  producer.instrumentPool(pools[1]);
  expect(await text()).not.toMatch(/db_client|pool_/);
});

test('pools of one name share their series until the last one stops', async () => {
  const producer = new PoolMetricProducer();
  const { scrape } = await startPrometheus({ metricProducers: [producer] });
  const [stopFirst, stopSecond] = [3, 4].map((max) => producer.instrumentPool(openPool({ max })));
  expect((await scrape()).limit).toBe(7);
  stopFirst();
  stopFirst();
  expect((await scrape()).limit).toBe(4);
  stopSecond();
  expect(await scrape()).toEqual({});
});
