import { EventEmitter } from 'node:events';
import { expect, test } from 'vitest';
import { HANG, setUp, track, when } from './support/set-up.js';

async function lazyPool(script = {}) {
  const made = setUp({ max: 1, leakThresholdMs: Infinity }, script, { dropIn: {} });
  const wrap = (lease) => Object.assign(new EventEmitter(), { release: () => lease.release() });
  const borrows = made.dropIn.lazyBorrows(true, wrap);
  await made.fill(1);
  return { ...made, borrows, lend: () => borrows.lend((open) => open(new EventEmitter())) };
}

test('a connect that times out fails the callers, if every borrowed connection is silent too', async () => {
  const script = { connect: (nth) => (nth === 1 ? 0 : HANG), query: HANG };
  const { pool, clock } = setUp({ max: 2, connectTimeoutMs: 200 }, script, { dropIn: {} });
  track(pool.query('update t set n = 1'));
  await clock.advance(50);
  const call = track(pool.acquire());
  await clock.advance(200);
  expect(call.error).toMatchObject({ code: 'POOL_CONNECT_FAILED' });
});

test('a connect that times out fails nobody while another connection answers', async () => {
  const script = { connect: (nth) => (nth === 1 ? 0 : HANG), query: 50 };
  const { pool, run } = setUp({ max: 2, connectTimeoutMs: 200 }, script, { dropIn: {} });
  await run(Promise.all(Array.from({ length: 20 }, () => pool.query('update t set n = 1'))));
  expect(pool.stats().connectFailures).toBeGreaterThan(0);
});

test('closing does not wait for ever for a lazy client that is never released', async () => {
  const { dropIn, lend, clock } = await lazyPool();
  await lend();
  const closed = track(dropIn.close());
  await clock.advance(9000);
  expect(closed.state).toBe('pending');
  await clock.advance(1100);
  expect(closed.state).toBe('resolved');
});

test('discarding a lazy client stops its read, and frees the slot', async () => {
  const { pool, lend, clock, failure } = await lazyPool({ query: when({ 'select 1': 60_000 }) });
  const borrow = await lend();
  const read = borrow.read('select 1', undefined, {});
  await clock.advance(10);
  borrow.release(undefined, true);
  expect(await failure(read)).toMatchObject({ code: 'POOL_LEASE_RELEASED' });
  const next = track(pool.query('select 2'));
  await clock.advance(100);
  expect(next.state).toBe('resolved');
});

test('asking for an id during a shared read switches lazy borrowing off, with one warning', async () => {
  const { borrows, lend, run, warnings } = await lazyPool({ query: 10 });
  const borrow = await lend();
  const read = borrow.read('select 1', undefined, {});
  expect([borrow.identify(), borrow.identify(), borrows.isOn]).toEqual([undefined, undefined, false]);
  await run(read);
  expect(warnings.map(({ code }) => code)).toEqual(['POOL_LAZY_BORROW_OFF']);
});

test('lazyBorrow and priority are checked, and lazyBorrow may come from the environment', () => {
  const { dropIn } = setUp({}, {}, { dropIn: {} });
  expect(dropIn.lazyBorrows('false', undefined)).toBeUndefined();
  expect(() => dropIn.lazyBorrows('maybe', undefined)).toThrow(/"lazyBorrow" must be/);
  expect(() => setUp({}, {}, { dropIn: { own: { priority: 'low' } } })).toThrow(/must be a function/);
});
