import { expect, test } from 'vitest';
import { HANG, setUp, track } from './support/set-up.js';

function forgetfulHandler(pool) {
  return pool.acquire();
}

test('an overdue lease is reported once, stays with its holder, and its return is noticed', async () => {
  const { pool, clock, run, heard, warnings } = setUp({ leakThresholdMs: 1000 });
  const [leaks, returns] = [heard('leak'), heard('leakReturned')];
  await run(pool.ready());
  await clock.advance(333);
  const lease = await run(forgetfulHandler(pool));
  await run(lease.query("select 'hunter2'"));
  await clock.advance(999);
  expect(leaks).toEqual([]);
  await clock.advance(4001);
  expect(leaks).toMatchObject([{ pool: 'test', connectionId: 1, ageMs: 1000, lastStatement: 'select ?' }]);
  expect(leaks[0].callSite.split('\n')[0]).toContain('forgetfulHandler');
  await run(lease.query('select 1'));
  lease.release();
  await clock.advance();
  expect(returns).toMatchObject([{ connectionId: 1, ageMs: 5000 }]);
  expect(pool.stats()).toMatchObject({ leaks: 1, idle: 1 });
  expect(warnings).toEqual([]);
});

test('with nobody listening, the leak and its return are process warnings', async () => {
  const { pool, clock, run, warnings } = setUp({ leakThresholdMs: 100 });
  await run(pool.use(() => clock.io(200)));
  expect(warnings.map(({ code }) => code)).toEqual(['POOL_LEAK', 'POOL_LEAK_RETURNED']);
  expect(warnings[0].message).toMatch(/"test"[^]*leaks\.test\.ts/);
});

test('by default, call sites are captured only once a lease looks suspect', async () => {
  const { pool, clock, run, heard } = setUp();
  const leaks = heard('leak');
  await run(forgetfulHandler(pool));
  await clock.advance(30_000);
  await run(forgetfulHandler(pool));
  await clock.advance(60_000);
  expect(leaks).toMatchObject([
    { ageMs: 60_000, callSite: undefined },
    { ageMs: 60_000, callSite: expect.stringContaining('forgetfulHandler') },
  ]);
});

test('long-lived leases, listeners and slow pool.query calls are no leaks', async () => {
  const { pool, clock, db, run, heard } = setUp({ leakThresholdMs: 100 });
  const leaks = heard('leak');
  await run(pool.acquire({ longLived: true }));
  await run((await run(pool.acquire())).query('LISTEN jobs'));
  db.script.query = HANG;
  track(pool.query('select 1'));
  await clock.advance(1000);
  expect(pool.stats().active).toBe(3);
  expect(leaks).toEqual([]);
});

test('a connection that is lent over and over is no leak', async () => {
  const { pool, clock, run } = setUp({ leakThresholdMs: 100 });
  for (let round = 0; round < 10; round++) await run(pool.use(() => clock.io(90)));
  expect(pool.stats()).toMatchObject({ leaks: 0, created: 1 });
});
