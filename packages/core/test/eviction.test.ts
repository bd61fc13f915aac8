import { expect, test } from 'vitest';
import { dbError, setUp, track } from './support/set-up.js';

test('lifetimes are cut by up to a quarter, each by its own amount', async () => {
  const { pool, clock, run, heard } = setUp({ minIdle: 3, maxLifetimeMs: 10_000 });
  const jitters = [0, 0.5, 1];
  clock.jitter = () => jitters.pop() ?? 0;
  const evictions = heard('evict');
  await run(pool.ready());
  await clock.advance(10_001);
  expect(evictions.map(({ reason, ageMs }) => [reason, ageMs])).toEqual([
    ['lifetime', 7500],
    ['lifetime', 8750],
    ['lifetime', 10_000],
  ]);
  expect(pool.stats()).toMatchObject({ idle: 3, created: 6, evicted: 3 });
});

test('the lifetime never ends a lease, and the connection is not lent again', async () => {
  const { pool, clock, run, evictions } = setUp({ max: 1, maxLifetimeMs: 100 });
  const lease = await run(pool.acquire());
  const waiter = pool.acquire();
  await clock.advance(1000);
  await run(lease.query('select 1'));
  expect(evictions).toEqual([]);
  lease.release();
  expect((await run(waiter)).connection.id).toBe(2);
  expect(evictions).toEqual(['lifetime']);
});

test('the idle timeout retires connections down to minIdle, keepalive or not', async () => {
  const { pool, clock, db, run, evictions } = setUp({
    max: 3,
    minIdle: 1,
    idleTimeoutMs: 1000,
    keepaliveMs: 300,
  });
  for (const lease of await run(Promise.all([pool.acquire(), pool.acquire(), pool.acquire()])))
    lease.release();
  await clock.advance(999);
  expect(evictions).toEqual([]);
  await clock.advance(1);
  expect(evictions).toEqual(['idle', 'idle']);
  await clock.advance(5000);
  expect(db.open()).toHaveLength(1);
  expect(db.connections).toHaveLength(3);
});

test('light traffic lets the spare connections age out', async () => {
  const { pool, clock, run, fill } = setUp({ idleTimeoutMs: 1000, keepaliveMs: 300 }, { validate: 1 });
  await fill(5);
  for (let round = 0; round < 15; round++) await run(pool.query('select 1').then(() => clock.io(100)));
  expect(pool.stats().total).toBe(1);
});

test.each([
  [0, 3],
  [1, 4],
])('keepalive with jitter %d probes an idle connection %i times in three periods', async (jitter, probes) => {
  const { pool, clock, db, run } = setUp({ keepaliveMs: 1000 });
  clock.jitter = () => jitter;
  await run(pool.ready());
  await clock.advance(3000);
  expect(db.count('validate')).toBe(probes);
});

test('Infinity switches all upkeep off', async () => {
  const off = { keepaliveMs: Infinity, idleTimeoutMs: Infinity, maxLifetimeMs: Infinity };
  const { clock, db, fill } = setUp({ ...off, leakThresholdMs: Infinity });
  await fill(2);
  await clock.advance(1e9);
  expect(db.log).toEqual([]);
});

test('lease.evict closes the connection in good order', async () => {
  const { pool, clock, db, run, heard } = setUp();
  const evictions = heard('evict');
  const lease = await run(pool.acquire());
  await clock.advance(40);
  lease.evict();
  await clock.advance();
  expect(evictions).toEqual([{ pool: 'test', connectionId: 1, reason: 'requested', ageMs: 40 }]);
  expect(db.log.at(-1)).toBe('close');
});

test('a handle can discard its connection', async () => {
  const { pool, run, evictions } = setUp();
  await run(pool.use((lease) => lease.connection.borrow.discard()));
  expect(evictions).toEqual(['requested']);
});

test('softEvict closes idle connections now and borrowed ones when they return', async () => {
  const { pool, clock, db, run, fill, evictions } = setUp();
  await fill(3);
  const lease = await run(pool.acquire());
  pool.softEvict();
  await run(lease.query('select 1'));
  expect(db.open()).toHaveLength(1);
  lease.release();
  await clock.advance();
  expect(evictions).toEqual(['soft-evict', 'soft-evict', 'soft-evict']);
  expect(db.open()).toEqual([]);
});

test.each([
  ['connect', { connect: 100, ignoresAbort: true }],
  ['set-up', { query: 100 }],
])('softEvict retires a connection whose %s is in flight', async (_, script) => {
  const { pool, clock, db, run } = setUp({ onConnect: (session) => session.query('set a') }, script);
  const call = pool.acquire();
  await clock.advance(50);
  pool.softEvict();
  expect((await run(call)).connection.id).toBe(2);
  expect(db.open()).toHaveLength(1);
});

test('softEvict retires a connection that is being probed', async () => {
  const { pool, clock, run, fill } = setUp({ aliveBypassWindowMs: 0 }, { validate: 20 });
  await fill(1);
  const call = pool.acquire();
  await clock.advance(10);
  pool.softEvict();
  expect((await run(call)).connection.id).toBe(2);
});

test('softEvict forgets the backoff of the old server', async () => {
  const { pool, clock, db } = setUp({}, { connect: dbError('refused') });
  const call = track(pool.acquire());
  await clock.advance(5000);
  db.script.connect = 0;
  pool.softEvict();
  await clock.advance();
  expect(call.state).toBe('resolved');
});
