import { expect, test } from 'vitest';
import { dbError, HANG, setUp } from './support/set-up.js';

test('ok means that the database has just answered', async () => {
  const { pool, db, run, fill } = setUp({}, { validate: 7 });
  await fill(1);
  expect(await run(pool.health())).toMatchObject({
    status: 'ok',
    ok: true,
    durationMs: 7,
    stats: { idle: 1 },
  });
  expect(db.log).toEqual(['validate']);
});

test('one dead connection does not make the pool unhealthy', async () => {
  const { pool, run, fill } = setUp({}, { validate: ({ id }) => (id === 1 ? dbError('dead') : 0) });
  await fill(1);
  expect(await run(pool.health())).toMatchObject({ status: 'ok' });
});

test.each([
  ['refuses', { connect: dbError('refused') }],
  ['refuses the login', { connect: dbError('wrong password', 'credentials') }],
  ['never connects', { connect: HANG }],
  ['never answers', { validate: HANG }],
])('a server that %s is unreachable, within the deadline', async (_, script) => {
  const { pool, run } = setUp({}, script);
  const health = await run(pool.health({ timeoutMs: 300 }));
  expect(health).toMatchObject({ status: 'unreachable', ok: false, error: expect.any(Error) });
  expect(health.durationMs).toBeLessThanOrEqual(300);
  expect(pool.stats()).toMatchObject({ timeouts: 0, waiting: 0 });
});

test('a server that takes logins but fails every probe gets no storm of connects', async () => {
  const { pool, db, run } = setUp({}, { connect: 1, validate: dbError('no backend') });
  expect(await run(pool.health())).toMatchObject({ status: 'unreachable' });
  expect(db.count('connect')).toBeLessThan(10);
});

test.each([{}, { maxWaiting: 0 }])('a pool with every connection lent is saturated (%j)', async (options) => {
  const { pool, run } = setUp({ max: 1, ...options });
  await run(pool.acquire());
  const health = await run(pool.health());
  expect(health).toMatchObject({ status: 'saturated', ok: false });
  expect(health.durationMs).toBeLessThan(1000);
});

test('a suspended or closed pool says so at once', async () => {
  const { pool, db, run } = setUp({ allowSuspension: true });
  pool.suspend();
  expect(await run(pool.health())).toMatchObject({ status: 'suspended', ok: false, durationMs: 0 });
  await run(pool.close());
  expect(await run(pool.health())).toMatchObject({ status: 'closed', ok: false, durationMs: 0 });
  expect(db.log).toEqual([]);
});
