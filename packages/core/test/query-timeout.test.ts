import { describe, expect, test } from 'vitest';
import { assemble } from '../src/assemble.js';
import { createBudget } from '../src/index.js';
import { Pool } from '../src/pool.js';
import { FakeClock } from './support/fake-clock.js';
import { scriptedDriver } from './support/scripted-driver.js';
import { dbError, DEAF, HANG, setUp, times, track, when } from './support/set-up.js';

const query = when({ 'select slow': 1000, 'select quick': 80, 'select stuck': DEAF });
const timedOut = { code: 'POOL_QUERY_TIMEOUT', message: expect.stringContaining('queryTimeoutMs') };

describe('queryTimeoutMs', () => {
  test.each([
    ['pool.query', (pool, text) => pool.query(text)],
    ['a lease', (pool, text) => pool.use((lease) => lease.query(text))],
    ['a transaction', (pool, text) => pool.transaction((tx) => tx.query(text))],
    ["the driver's own API", (pool, text) => pool.use((lease) => lease.connection.query(text))],
  ])('cancels a statement of %s, and keeps the connection', async (_, call) => {
    const { pool, clock, run, failure, evictions } = setUp({ max: 1, queryTimeoutMs: 100 }, { query });
    expect(await failure(call(pool, 'select slow'))).toMatchObject(timedOut);
    expect(clock.now()).toBe(100);
    await run(call(pool, 'select quick'));
    expect([evictions, pool.stats().queryTimeouts]).toEqual([[], 1]);
  });

  test('counts neither the wait nor the statements ahead', async () => {
    const { pool, run } = setUp({ max: 1, queryTimeoutMs: 100 }, { query });
    const three = (scope) => Promise.all([1, 2, 3].map(() => scope.query('select quick')));
    expect(await run(Promise.all([three(pool), pool.use(three)]))).toHaveLength(2);
  });

  test("gives way to a call's own timeoutMs, spares streams, and is live", async () => {
    const { pool, run, failure } = setUp({}, { query, fetch: 1000 });
    pool.configure({ queryTimeoutMs: '100' });
    for (const timeoutMs of [2000, Infinity]) await run(pool.query('select slow', [], { timeoutMs }));
    const rows = pool.stream('select many');
    await run(rows.next().then(() => rows.return()));
    expect(await failure(pool.query('select slow'))).toMatchObject(timedOut);
  });
});

describe('with no timeout at all', () => {
  test.each([
    ['the server no longer runs it', (db) => (db.script.isRunning = () => false)],
    ['the server cannot be reached', (db) => (db.script.connect = HANG)],
  ])('a silent statement fails within 30 s if %s', async (_, cut) => {
    const { pool, clock, db, fill, failure, evictions } = setUp({ max: 1 }, { query });
    await fill(1);
    cut(db);
    expect(await failure(pool.query('select stuck'))).toMatchObject({ code: 'POOL_CONNECTION_LOST' });
    expect(clock.now()).toBeLessThan(30_000);
    await clock.advance(10);
    expect([evictions, db.open(), pool.stats().silentLinks]).toEqual([['silent'], [], 1]);
  });

  test.each([
    ['runs it', () => {}],
    ['refuses the question', (db) => (db.script.connect = dbError('sorry', 'too-many-connections'))],
    [
      'sends rows',
      (db, clock) => {
        db.script.isRunning = () => false;
        const trickle = () => clock.after(3000, () => trickle((db.connections[0].traffic = clock.now())));
        trickle();
      },
    ],
  ])('a slow statement is left alone while the server %s', async (_, prepare) => {
    const { pool, clock, db, fill } = setUp({ max: 1 }, { query: 100_000 });
    await fill(1);
    prepare(db, clock);
    const call = track(pool.query('select 1'));
    await clock.advance(100_000);
    expect([call.state, db.open().length]).toEqual(['resolved', 1]);
  });
});

describe('a silent link', () => {
  const huge = 'x'.repeat(2_000_000);

  test.each([
    ['value', (pool) => pool.query('insert ?', [{ body: [huge] }])],
    [
      "text, through the driver's own API,",
      (pool) => pool.use(({ connection }) => connection.query(`insert '${huge}'`)),
    ],
  ])('is left alone while a huge %s may still be on its way', async (_, send) => {
    const { pool, run, fill, evictions } = setUp({ max: 1 }, { query: 60_000, isRunning: () => false });
    await fill(1);
    await run(send(pool));
    expect(evictions).toEqual([]);
  });

  test('is left alone if connects to its server are always slow', async () => {
    const { pool, run, evictions } = setUp({ max: 1 }, { query: 60_000, connect: 7000 });
    await run(pool.query('select 1'));
    expect(evictions).toEqual([]);
  });

  test("is found within 30 s under a drop-in's client", async () => {
    const { dropIn, clock, db, run, failure } = setUp({ max: 1 }, { query: HANG }, { dropIn: {} });
    const { connection } = await run(dropIn.acquire());
    db.script.connect = HANG;
    expect(await failure(connection.query('select 1'))).toMatchObject({ kind: 'lost' });
    expect(clock.now()).toBeLessThan(30_000);
  });

  test('is found within 30 s by each of 150 pools on a budget that lose the network', async () => {
    const [clock, budget] = [new FakeClock(), createBudget({ max: 150 })];
    const { driver, db } = scriptedDriver(clock, { query: HANG });
    const pools = times(150, () => new Pool(assemble(driver, { budget }, clock)));
    const calls = pools.map((pool) => track(pool.query('select 1')));
    await clock.advance(1);
    db.script.connect = HANG;
    // All pools beat at once, which keeps the test quick.
    while (clock.now() < 30_000) {
      clock.stall(25);
      await clock.advance();
    }
    expect(new Set(calls.map(({ error }) => error?.code))).toEqual(new Set(['POOL_CONNECTION_LOST']));
  });
});
