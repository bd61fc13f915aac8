import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { World } from './support/world.js';

/** For a long run: POOL_MODEL_RUNS=20000 POOL_MODEL_SEED=7 npx vitest run packages/core/test/model */
const numRuns = Number(process.env.POOL_MODEL_RUNS ?? 250);
const seed = Number(process.env.POOL_MODEL_SEED ?? 1);

const faults = (...names) =>
  fc.array(fc.constantFrom('quick', 'quick', 'lag', 'slow', ...names), { maxLength: 12 });
const scripts = fc.record({
  connect: faults('hang', 'deaf', 'fail', 'refuse'),
  validate: faults('hang', 'deaf', 'fail'),
  close: faults('deaf', 'fail'),
  query: faults('hang', 'fail', 'lost', 'deadlock'),
  batch: faults('hang', 'lost'),
  member: faults('hang', 'fail', 'lost'),
  reset: faults('hang', 'deaf', 'fail'),
  cancel: faults('deaf', 'fail'),
});

const max = fc.integer({ min: 1, max: 4 });
const live = {
  max,
  minIdle: fc.nat(1),
  acquireTimeoutMs: fc.constantFrom(50, 2000),
  aliveBypassWindowMs: fc.constantFrom(0, 500),
  idleTimeoutMs: fc.constantFrom(100, 600_000),
  maxLifetimeMs: fc.constantFrom(300, 1_800_000),
  keepaliveMs: fc.constantFrom(150, 120_000),
};
const options = fc.record({
  ...live,
  sessionReset: fc.constantFrom('auto', 'auto', 'always'),
  setUp: fc.boolean(),
  pipelined: fc.boolean(),
  budget: fc.option(max, { nil: undefined, freq: 2 }),
  warm: fc.boolean(),
});

const pick = fc.nat(20);
const timeoutMs = fc.constantFrom(undefined, undefined, 0, 40, 900);
const step = (weight, name, ...args) => ({ weight, arbitrary: fc.tuple(fc.constant(name), ...args) });
const steps = fc.array(
  fc.oneof(
    step(8, 'acquire', timeoutMs),
    step(6, 'release', pick),
    step(2, 'evict', pick),
    step(3, 'abort', pick),
    step(3, 'leaseQuery', pick, fc.constantFrom('select 1', 'set tenant', 'select * from hidden', 'begin')),
    step(4, 'use', fc.constantFrom('set tenant', 'select * from hidden', 'begin'), fc.boolean()),
    step(3, 'look', fc.constantFrom('select 1', 'select * from hidden'), fc.constantFrom('normal', 'low')),
    step(2, 'stream', pick, timeoutMs),
    step(4, 'reads', fc.integer({ min: 1, max: 6 }), timeoutMs),
    step(2, 'write', timeoutMs),
    step(3, 'transaction', timeoutMs, fc.boolean(), fc.constantFrom(2, 20)),
    step(3, 'plainTransactions', fc.integer({ min: 2, max: 6 })),
    step(2, 'kill', pick),
    step(2, 'configure', fc.record(live, { requiredKeys: [] })),
    step(1, 'suspend'),
    step(3, 'resume'),
    step(1, 'softEvict'),
    step(1, 'health'),
    step(1, 'ready'),
    step(1, 'stall', fc.constantFrom(30, 3000)),
    step(12, 'wait', fc.constantFrom(0, 0, 5, 40, 300, 1200)),
  ),
  { maxLength: 60, size: 'max' },
);
/** Carry on in health, or close at this step, with this limit. */
const endings = fc.option(fc.tuple(fc.nat(60), fc.constantFrom(0, 100, Infinity)), { freq: 2 });

test('whatever happens, the pool keeps its promises', { timeout: 30_000 + numRuns * 100 }, async () => {
  vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const property = fc.asyncProperty(
    options,
    scripts,
    steps,
    endings,
    async ({ warm, ...settings }, script, plan, ending) => {
      const world = new World(settings, script);
      const { pool, clock, db } = world;
      if (warm) await world.warmUp();
      for (const [at, [name, ...args]] of plan.entries()) {
        if (at === ending?.[0]) world.close(ending[1]);
        const done = world[name](...args);
        if (name === 'wait' || name === 'configure') await done;
      }
      await world.heal();
      expect([...world.pending], 'callers left unsettled').toEqual([]);

      if (!world.closing) {
        const everySlot = Array.from({ length: Math.min(world.max, settings.budget ?? Infinity) }, () =>
          pool.acquire({ timeoutMs: 20_000 }),
        );
        for (const lease of await clock.run(Promise.all(everySlot))) lease.release();
      }
      await clock.run(pool.close());
      await clock.advance(2000);
      expect([...world.broken, ...db.violations]).toEqual([]);
      expect(db.open(), 'connections left open').toEqual([]);
      expect(pool.stats()).toMatchObject({
        total: 0,
        active: 0,
        idle: 0,
        waiting: 0,
        connecting: 0,
        closing: 0,
      });
      expect(pool.stats().budget?.used ?? 0).toBe(0);
      expect(clock.keepsProcessAlive).toBe(false);
      for (const { texts, possible } of world.writes)
        expect(possible, `${texts[0]} took effect`).toContain(
          db.committed.filter((text) => texts.includes(text)).length,
        );
    },
  );
  await fc.assert(property, { seed, numRuns });
});
