import { expect, test } from 'vitest';
import { dbError, HANG, setUp, times, track } from './support/set-up.js';

async function burst(holdMs) {
  const { pool, clock, db, run } = setUp({ minIdle: 5, max: 50 }, { connect: 150 });
  await run(pool.ready());
  const start = clock.now();
  await run(Promise.all(times(50, () => pool.use(() => clock.io(holdMs)))));
  const tookMs = clock.now() - start;
  await clock.advance(2000);
  return { tookMs, opened: db.connections.length };
}

test('a spike of 50 callers holding 2 ms ends with at most 6 connections', async () => {
  expect((await burst(2)).opened).toBeLessThanOrEqual(6);
});

test('a burst of 50 callers holding 2 s is over in under 3.5 s', async () => {
  const { tookMs, opened } = await burst(2000);
  expect(tookMs).toBeLessThan(3500);
  expect(opened).toBeLessThanOrEqual(50);
});

test('a cold pool opens connections side by side', async () => {
  const { pool, clock, run } = setUp({ max: 20 }, { connect: 300 });
  await run(Promise.all(times(20, () => pool.acquire())));
  expect(clock.now()).toBeLessThanOrEqual(350);
});

test('a server with too many connections is named as the reason', async () => {
  const { pool, failure } = setUp({}, { connect: dbError('sorry', 'too-many-connections') });
  expect(await failure(pool.acquire({ timeoutMs: 500 }))).toMatchObject({ reason: 'too-many-connections' });
});

test('a connect outlives the caller who gave up on it', async () => {
  const { pool, clock, db, failure } = setUp({}, { connect: 200 });
  await failure(pool.acquire({ timeoutMs: 50 }));
  await clock.advance(200);
  expect(pool.stats()).toMatchObject({ idle: 1 });
  expect(db.count('connect')).toBe(1);
});

test('connections that are opening count towards max', async () => {
  const { pool, clock, db } = setUp({ max: 3 }, { connect: HANG });
  times(20, () => track(pool.acquire()));
  await clock.advance(900);
  expect(db.opening.size).toBe(3);
  expect(pool.stats()).toMatchObject({ connecting: 3, total: 0 });
});

test('connections that are closing count towards max', async () => {
  const { pool, clock, db, run } = setUp({ max: 1 }, { close: 300 });
  (await run(pool.acquire())).evict();
  const call = track(pool.acquire());
  await clock.advance(299);
  expect(db.count('connect')).toBe(1);
  expect(pool.stats()).toMatchObject({ closing: 1 });
  await clock.advance(1);
  expect(call.state).toBe('resolved');
});

test.each([
  [0, 1],
  [4, 4],
])('ready with minIdle %i opens %i', async (minIdle, idle) => {
  const { pool, db, run, heard } = setUp({ minIdle }, { connect: 20 });
  const connects = heard('connect');
  await run(pool.ready());
  await run(pool.ready());
  expect(pool.stats()).toMatchObject({ idle, created: idle, connecting: 0 });
  expect(connects[0]).toEqual({ pool: 'test', connectionId: 1, durationMs: 20 });
  expect(db.connections.every((connection) => connection.unreferenced)).toBe(true);
});

test('minIdle is refilled while connections are lent, up to max', async () => {
  const { pool, clock, run } = setUp({ minIdle: 2, max: 3 });
  await run(pool.acquire());
  await clock.advance(100);
  expect(pool.stats()).toMatchObject({ active: 1, idle: 2 });
  await run(pool.acquire());
  await clock.advance(100);
  expect(pool.stats()).toMatchObject({ active: 2, idle: 1 });
});

test('a server that takes 4 s to connect is still reached', async () => {
  const { pool, clock, run } = setUp({}, { connect: 4000 });
  await run(Promise.all(times(30, () => pool.query('select 1'))));
  expect(clock.now()).toBeLessThan(4100);
});
