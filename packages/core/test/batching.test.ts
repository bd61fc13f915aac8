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
  expect(db.log).toEqual(['batch', 'lease', READ, 'insert a', 'batch']);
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

test("one member's error is its own, and the others keep their place", async () => {
  const { pool, db, run, read, alone, go, evictions } = await queueing();
  const error = dbError('division by zero');
  db.script.breaksBatch = ([id]) => id === 1;
  db.script.query = (_, __, values) => (values[0] === 1 ? error : 0);
  const calls = [...times(3, read), pool.query('insert a', ['later'])];
  go();
  const outcomes = await run(Promise.allSettled(calls));
  expect(outcomes.slice(0, 3)).toMatchObject([{ value: 0 }, { reason: error }, { value: 2 }]);
  expect(alone()).toEqual([0, 1, 2, 'later']);
  expect(evictions).toEqual([]);
});

test('callers keep their order when two batches fail', async () => {
  const { pool, db, run, read, alone, go } = await queueing({ max: 2 });
  const second = await run(pool.acquire());
  Object.assign(db.script, { batch: () => 5 * db.batches.length, breaksBatch: () => true, query: 20 });
  const calls = times(4, read);
  go();
  calls.push(read(4), read(5));
  second.release();
  await run(Promise.all(calls));
  expect(db.batches).toHaveLength(2);
  expect(alone()).toEqual([0, 1, 2, 3, 4, 5]);
});

test('a statement that broke a batch runs alone for a while, then is batched again', async () => {
  const { db, run, read, go } = await queueing();
  db.script.breaksBatch = () => db.batches.length === 1;
  const calls = times(2, read);
  go();
  await run(Promise.all(calls).then(() => Promise.all(times(20, read))));
  expect(db.batches).toEqual([[0, 1]]);
  await run(Promise.all(times(500, read)));
  expect(db.batches.length).toBeGreaterThan(1);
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

test('a slow batch puts its statement on probation', async () => {
  const { db, run, read, go } = await queueing();
  db.script.batch = 90;
  const calls = times(2, read);
  go();
  await run(Promise.all(calls).then(() => Promise.all(times(20, read))));
  expect(db.batches).toEqual([[0, 1]]);
});

test.each([
  ['stalls', HANG, 'batch-stalled'],
  ['loses its link', dbError('gone', 'lost'), 'lost'],
])('the members of a batch that %s are soon answered on another connection', async (_, step, reason) => {
  const { clock, db, run, read, go, evictions } = await queueing();
  db.script.batch = step;
  const calls = times(3, read);
  go();
  expect(await run(Promise.all(calls))).toEqual([0, 1, 2]);
  expect(clock.now()).toBeLessThan(500);
  expect(evictions).toEqual([reason]);
});

test.each([false, true])('an abort or timeout touches no other member (batch fails: %s)', async (fails) => {
  const { clock, db, run, read, alone, go } = await queueing();
  Object.assign(db.script, { batch: 20, breaksBatch: () => fails });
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
