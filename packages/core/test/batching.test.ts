import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, test } from 'vitest';
import { dbError, HANG, setUp, times, track } from './support/set-up.js';

const READ = 'select * from t where id = ?';

/** One connection, on which `text` has shown itself quick. It is held, so that callers queue until `go`. */
async function queueing(options = {}, text = READ, queryMs = 0) {
  const context = setUp({ max: 1, ...options }, { query: queryMs });
  const { pool, run, db } = context;
  for (let round = 0; round < 10; round++) await run(pool.query(text, [0]));
  const held = await run(pool.acquire());
  db.requests.length = 0;
  const read = (id, limits?) => pool.query(text, [id], limits).then(({ rows }) => rows[0].values[0]);
  const alone = () => db.requests.map((request) => request.values?.[0]);
  return { ...context, read, alone, go: () => held.release() };
}

test('queued reads leave together, and each caller gets its own result', async () => {
  const { pool, db, run, heard, read, go } = await queueing();
  const batches = heard('batch');
  const { acquired } = pool.stats();
  const calls = times(5, read);
  go();
  expect(await run(Promise.all(calls))).toEqual([0, 1, 2, 3, 4]);
  expect(db.batches).toEqual([[0, 1, 2, 3, 4]]);
  expect(batches).toEqual([{ pool: 'test', size: 5 }]);
  expect(pool.stats()).toMatchObject({ batches: 1, batchedReads: 5, acquired: acquired + 5, idle: 1 });
});

test('an idle pool neither batches nor delays', async () => {
  const { clock, db, run, read, go } = await queueing();
  go();
  await run(read(1));
  expect([db.batches, clock.now()]).toEqual([[], 0]);
});

test.each([
  ['a write', {}, 'update t set a = ?', 0],
  ['a locking read', {}, 'select * from t where id = ? for update', 0],
  ['an unknown function', {}, 'select charge(?)', 0],
  ['a slow read', {}, READ, 200],
  ['a read with readBatching off', { readBatching: 'false' }, READ, 0],
  ["a read under sessionReset 'always'", { sessionReset: 'always' }, READ, 0],
])('%s is never batched', async (_, options, text, queryMs) => {
  const { db, run, read, go } = await queueing(options, text, queryMs);
  const calls = times(20, read);
  go();
  await run(Promise.all(calls));
  expect(db.batches).toEqual([]);
});

test('a read that has not been measured is not batched', async () => {
  const { pool, db, run, go } = await queueing();
  const calls = times(5, (at) => pool.query(`select ${at}`));
  go();
  await run(Promise.all(calls));
  expect(db.batches).toEqual([]);
});

test('no read overtakes a lease or a write', async () => {
  const { pool, db, run, read, go } = await queueing();
  db.log.length = 0;
  const lease = () => pool.use(() => db.log.push('lease'));
  const calls = [read(1), read(2), lease(), read(3), pool.query('insert a'), read(4), read(5)];
  go();
  await run(Promise.all(calls));
  expect(db.log.filter((call) => call !== 'member')).toEqual(['batch', 'lease', READ, 'insert a', 'batch']);
  expect(db.batches.flat()).toEqual([1, 2, 4, 5]);
});

test('a long queue is cut into several batches, in order', async () => {
  const { db, run, read, go } = await queueing();
  const calls = times(1000, read);
  go();
  await run(Promise.all(calls));
  expect(db.batches.length).toBeGreaterThan(1);
  expect(db.batches.flat()).toEqual(times(1000, (at) => at));
});

test("one member's error is its own, and only those that were skipped run again, in their place", async () => {
  const { pool, db, run, read, alone, go, evictions } = await queueing();
  const error = dbError('division by zero');
  db.script.member = ([id]) => (id === 1 ? error : 0);
  const calls = [...times(4, read), pool.query('insert a', ['later'])];
  go();
  const outcomes = await run(Promise.allSettled(calls));
  expect(outcomes.slice(0, 4)).toMatchObject([{ value: 0 }, { reason: error }, { value: 2 }, { value: 3 }]);
  expect(alone()).toEqual([2, 3, 'later']);
  expect(evictions).toEqual([]);
});

test('a member that stalls is cancelled and runs alone, and its statement stays out for a while', async () => {
  const { clock, db, run, read, alone, go, evictions } = await queueing();
  db.script.member = ([id]) => (id === 1 && db.batches.length === 1 ? HANG : 0);
  const calls = times(3, read);
  go();
  expect(await run(Promise.all(calls))).toEqual([0, 1, 2]);
  expect(clock.now()).toBeLessThan(300);
  expect([alone(), evictions]).toEqual([[1, 2], []]);
  await run(Promise.all(times(20, read)));
  expect(db.batches).toHaveLength(1);
  await run(Promise.all(times(500, read)));
  expect(db.batches.length).toBeGreaterThan(1);
});

test('a slow member that cannot be cancelled is not cut off', async () => {
  const { db, run, read, alone, go } = await queueing();
  Object.assign(db.script, { member: ([id]) => (id === 1 ? 20_000 : 0), cancel: dbError('no') });
  const calls = times(3, read);
  go();
  expect(await run(Promise.all(calls))).toEqual([0, 1, 2]);
  expect(alone()).toEqual([]);
});

test('a lost link fails the members that it leaves in doubt, and repeats none', async () => {
  const { db, run, read, alone, go, evictions } = await queueing();
  const reason = dbError('gone', 'lost');
  db.script.member = ([id]) => (id === 1 ? reason : 0);
  const calls = times(3, read);
  go();
  expect(await run(Promise.allSettled(calls))).toMatchObject([{ value: 0 }, { reason }, { reason }]);
  await run(read(3));
  expect([alone(), evictions]).toEqual([[3], ['lost']]);
});

test('each member has its own settings, async context and query event', async () => {
  const store = new AsyncLocalStorage();
  const { pool, db, run, go } = await queueing({ settings: () => ({ tenant: store.getStore() }) });
  const seen = [];
  db.script.inCaller = () => seen.push(store.getStore());
  pool.on('query', ({ rowCount }) => seen.push(`${store.getStore()}: ${rowCount}`));
  const calls = ['a', 'b'].map((tenant) => store.run(tenant, () => pool.query(READ, [0])));
  go();
  const results = await run(Promise.all(calls));
  expect(results.map(({ rows }) => rows[0].given)).toEqual([{ tenant: 'a' }, { tenant: 'b' }]);
  expect([db.batches.length, seen.sort()]).toEqual([1, ['a', 'a: 1', 'b', 'b: 1']]);
});

test('queryTimeoutMs bounds the members of a batch that nothing can stop', async () => {
  const { pool, db, run, read, go } = await queueing({ queryTimeoutMs: 500 });
  Object.assign(db.script, { batch: HANG, losesCancel: () => true });
  const calls = times(2, read);
  go();
  for (const { reason } of await run(Promise.allSettled(calls)))
    expect(reason.code).toBe('POOL_QUERY_TIMEOUT');
  await run(pool.acquire());
});

test('a busy event loop does not make a quick read look slow', async () => {
  const { clock, db, run, read, go } = await queueing({}, READ, 1);
  go();
  for (let round = 0; round < 3; round++) {
    const call = read(0);
    await clock.advance();
    clock.stall(100);
    await run(call);
  }
  await run(Promise.all(times(4, read)));
  expect(db.batches).toEqual([[1, 2, 3]]);
});

test('a slow batch puts its statement out of batches', async () => {
  const { db, run, read, go } = await queueing();
  db.script.batch = 90;
  const calls = times(2, read);
  go();
  await run(Promise.all(calls).then(() => Promise.all(times(20, read))));
  expect(db.batches).toEqual([[0, 1]]);
});

test.each([false, true])('an abort or timeout touches no other member (skipped: %s)', async (fails) => {
  const { clock, db, run, read, alone, go } = await queueing();
  db.script.batch = fails ? { ms: 20, error: dbError('cancelled') } : 20;
  const controller = new AbortController();
  const calls = [read(0), read(1, { signal: controller.signal }), read(2, { timeoutMs: 10 }), read(3)];
  const outcomes = Promise.allSettled(calls);
  go();
  await clock.advance(5);
  controller.abort('why');
  expect(await run(outcomes)).toMatchObject([
    { value: 0 },
    { reason: 'why' },
    { reason: { code: 'POOL_QUERY_TIMEOUT' } },
    { value: 3 },
  ]);
  expect(db.count('cancel')).toBe(0);
  expect(alone()).toEqual(fails ? [0, 3] : []);
});

test('close waits for a batch, also one that must run again, and its limit rejects the members', async () => {
  for (const [timeoutMs, state] of [
    [Infinity, 'resolved'],
    [10, 'rejected'],
  ]) {
    const { pool, db, run, read, go } = await queueing();
    db.script.batch = HANG;
    const calls = times(2, (at) => track(read(at)));
    go();
    await run(pool.close({ timeoutMs }));
    expect(calls.map((call) => call.state)).toEqual([state, state]);
    expect(db.open()).toEqual([]);
  }
});
