import { expect, test } from 'vitest';
import { createBudget } from '../src/index.js';
import { FakeClock } from './support/fake-clock.js';
import { dbError, setUp, times, track } from './support/set-up.js';

function tenants(count, max, options = {}, script = { connect: 5, query: 10, close: 2 }) {
  const clock = new FakeClock();
  const budget = createBudget({ max });
  let mostOpen = 0;
  const open = () => all.reduce((sum, { db }) => sum + db.open().length + db.opening.size, 0);
  const adapt = (driver) => ({
    ...driver,
    connect: (...args) => ((mostOpen = Math.max(mostOpen, open() + 1)), driver.connect(...args)),
  });
  const all = times(count, () => setUp({ budget, ...options }, { ...script }, { clock, adapt }));
  return { clock, budget, all, pools: all.map(({ pool }) => pool), run: clock.run, mostOpen: () => mostOpen };
}

test('many pools are all served, and never have more connections than the budget', async () => {
  const { budget, pools, run, mostOpen } = tenants(200, 10);
  await run(Promise.all(pools.flatMap((pool) => times(3, () => pool.query('select 1')))));
  expect(mostOpen()).toBe(10);
  await run(Promise.all(pools.map((pool) => pool.close())));
  expect(budget.stats()).toEqual({ max: 10, used: 0, waitingPools: 0 });
});

test('a pool that needs a slot takes that of the longest-idle connection', async () => {
  const { all, pools, run } = tenants(4, 3);
  for (const at of [0, 1, 2, 0, 3]) await run(pools[at].query('select 1'));
  expect(all.map(({ evictions }) => evictions)).toEqual([[], ['budget'], [], []]);
});

test('a busy tenant cannot starve a quiet one', async () => {
  const {
    clock,
    pools: [busy, quiet],
    run,
  } = tenants(2, 4);
  times(50, async () => {
    while (clock.now() < 5000) await busy.query('update t');
  });
  await clock.advance(1000);
  expect(busy.stats().total).toBe(4);
  await run(quiet.query('select 1'));
  expect(clock.now()).toBeLessThan(1100);
  await clock.advance(5000);
});

test('two busy tenants end up with equal shares, and stop trading connections', async () => {
  const { clock, pools } = tenants(2, 6);
  const load = (pool) =>
    times(30, async () => {
      while (clock.now() < 6000) await pool.query('update t');
    });
  load(pools[0]);
  await clock.advance(1000);
  load(pools[1]);
  await clock.advance(4000);
  expect(pools.map((pool) => pool.stats())).toMatchObject([
    { total: 3, created: 6 },
    { total: 3, created: 3 },
  ]);
  await clock.advance(2000);
});

test('a timeout says that the budget was the limit, and a closed pool gives its share back', async () => {
  const {
    all,
    pools: [holder, other],
    run,
  } = tenants(2, 1);
  const lease = await run(holder.acquire());
  expect(await all[1].failure(other.acquire({ timeoutMs: 100 }))).toMatchObject({
    reason: 'budget',
    message: expect.stringContaining('budget of 1'),
  });
  const call = other.acquire();
  expect(other.stats().budget).toEqual({ max: 1, used: 1, waitingPools: 1 });
  track(holder.close());
  lease.release();
  await run(call);
});

test('a tenant whose connects fail keeps no slot, and minIdle takes none from others', async () => {
  const { clock, all, pools, run, budget } = tenants(3, 1, { minIdle: 1 });
  all[0].db.script.connect = dbError('refused');
  track(pools[0].acquire({ timeoutMs: 1000 }));
  await run(pools[1].query('select 1').then(() => pools[2].query('select 1')));
  await clock.advance(2000);
  const evicted = () => pools.map((pool) => pool.stats().evicted);
  const before = evicted();
  await clock.advance(20_000);
  expect([evicted(), budget.stats().waitingPools]).toEqual([before, 0]);
});

test.each([undefined, {}, { max: 0 }, { max: 'ten' }, { max: 1, min: 1 }])(
  'createBudget refuses %j',
  (options) => {
    expect(() => createBudget(options)).toThrow(expect.objectContaining({ code: 'POOL_INVALID_OPTION' }));
  },
);
