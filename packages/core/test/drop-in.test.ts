import { describe, expect, test } from 'vitest';
import { createDropIn } from '../src/adapter/index.js';
import { scriptedDriver } from './support/scripted-driver.js';
import { dbError, HANG, setUp, times, track } from './support/set-up.js';

const dropInPool = (options?, script?) =>
  setUp({ leakThresholdMs: Infinity, ...options }, script, { dropIn: {} });
const refused = dbError('ECONNREFUSED');

describe('stock habits', () => {
  test.each([
    ['is moving', (pool, clock) => pool.use(() => clock.io(20_000))],
    ['waits on running statements', (pool) => pool.query('select 1')],
    ["waits on the driver's own API", (pool) => pool.use((lease) => lease.connection.query('select 1'))],
  ])('a long queue that %s never times out', async (_, call) => {
    const { pool, clock, run } = dropInPool({ max: 1 }, { query: 35_000 });
    await run(Promise.all(times(3, () => call(pool, clock))));
    expect(clock.now()).toBeGreaterThanOrEqual(60_000);
  });

  test('a standstill of 30 s fails with the diagnosis', async () => {
    const { pool, clock, failure } = dropInPool({ max: 1 });
    const error = await failure(pool.transaction(() => pool.query('select 1')));
    expect(error).toMatchObject({
      code: 'POOL_ACQUIRE_TIMEOUT',
      message: expect.stringMatching(/second connection/),
    });
    expect(Math.round(clock.now() / 1000)).toBe(30);
  });

  test.each([
    [refused, refused],
    [HANG, { code: 'POOL_DRIVER_TIMEOUT' }],
  ])('with no connection alive, callers get the connect failure (%#)', async (connect, cause) => {
    const { pool, clock } = dropInPool({ connectTimeoutMs: 200 }, { connect });
    const calls = times(5, () => track(pool.acquire()));
    await clock.advance(200);
    for (const { error } of calls) expect(error).toMatchObject({ code: 'POOL_CONNECT_FAILED', cause });
  });

  test('attempts still back off under callers who retry at once', async () => {
    const { pool, clock, db, failure } = dropInPool({}, { connect: { ms: 1, error: refused } });
    while (clock.now() < 3000) await failure(pool.acquire());
    expect(db.count('connect')).toBeLessThanOrEqual(30);
  });

  test('with a connection alive, callers wait for it', async () => {
    const { pool, clock, run } = dropInPool({}, { connect: (nth) => (nth === 1 ? 0 : refused) });
    await run(Promise.all(times(5, () => pool.use(() => clock.io(500)))));
    expect(pool.stats().connectFailures).toBeGreaterThan(0);
  });

  test("a stock pool's min keeps connections, and opens none", async () => {
    const { pool, clock, run } = dropInPool({ minIdle: 3, idleTimeoutMs: 100 });
    await run(pool.query('select 1'));
    await clock.advance(1000);
    expect(pool.stats()).toMatchObject({ total: 1, created: 1 });
  });

  test('a borrower that only changed the session gets one warning that names the hook', async () => {
    const { pool, run, warnings } = dropInPool();
    await run(pool.use((lease) => lease.query('set a').then(() => lease.query('select 1'))));
    expect(warnings).toEqual([]);
    for (const text of ['set a', 'set b']) await run(pool.use((lease) => lease.query(text)));
    expect(warnings).toEqual([
      { code: 'POOL_SESSION_UNDONE', message: expect.stringContaining("pool.on('connect')") },
    ]);
  });
});

describe('createDropIn', () => {
  function create(mapped, own, script?) {
    const { driver, db } = scriptedDriver(undefined, script);
    return { db, ...createDropIn(driver, { mapped, own, setUpHook: 'hook' }) };
  }

  test("our options win, both set-up hooks run, and the driver's own query options get through", async () => {
    const hook = (text) => (session) => session.query(text);
    const mapped = { max: 3, name: 'stock', onConnect: hook('set stock') };
    const { pool, db, query } = create(mapped, { max: 5, name: undefined, onConnect: hook('set own') });
    const native = { rowMode: 'array' };
    await query('select ?', [1], native);
    expect([pool.name, pool.stats().max]).toEqual(['stock', 5]);
    expect(db.connections[0].settings).toEqual(['set stock', 'set own']);
    expect(db.requests.at(-1)).toMatchObject({ values: [1], native });
    await pool.close();
  });

  test.each([
    [{ acquireTimeoutMs: 20_000 }, undefined, 'POOL_CONNECT_FAILED'],
    [{}, { acquireTimeoutMs: 20 }, 'POOL_ACQUIRE_TIMEOUT'],
  ])('in an outage, stock %j with own %j gives %s', async (mapped, own, code) => {
    const { pool } = create(mapped, own, { connect: refused });
    await expect(pool.acquire()).rejects.toMatchObject({ code, cause: refused });
    await pool.close();
  });
});
