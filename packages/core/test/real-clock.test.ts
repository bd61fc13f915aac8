import { AsyncLocalStorage, createHook } from 'node:async_hooks';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { deliver, inCallerContext } from '../src/adapter/index.js';
import { createPool } from '../src/index.js';
import { dbError, HANG, scriptedDriver } from './support/scripted-driver.js';
import { times } from './support/set-up.js';

const realTimeout = setTimeout;
const sleep = (ms) => new Promise((resolve) => realTimeout(resolve, ms));
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

function realPool(options?, script?, create = createPool) {
  const { driver, db } = scriptedDriver({ io: sleep }, script);
  const pool = create(driver, options).on('reclaim', () => {});
  onTestFinished(() => pool.close({ timeoutMs: 0 }));
  return { pool, db };
}

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

describe('time', () => {
  test('a blocked event loop causes no false timeout', async () => {
    const { pool } = realPool({ acquireTimeoutMs: 300, connectTimeoutMs: 300 }, { connect: 1, query: 1 });
    const call = pool.query('select 1', [], { timeoutMs: 300 });
    block(700);
    await call;
    expect(pool.stats()).toMatchObject({ timeouts: 0, connectFailures: 0 });
  });

  test('a connection that sat through a blocked event loop is probed', async () => {
    const { pool, db } = realPool({ aliveBypassWindowMs: 30 });
    await pool.query('select 1');
    db.log.length = 0;
    block(50);
    await pool.query('select 2');
    expect(db.log).toEqual(['validate', 'select 2']);
  });

  test('a timeout never comes early, and one beyond the range of a timer does not fire', async () => {
    const { pool } = realPool({ acquireTimeoutMs: 2 ** 32 }, { connect: HANG });
    pool.acquire().catch(() => {});
    const start = performance.now();
    await expect(pool.acquire({ timeoutMs: 30 })).rejects.toMatchObject({ code: 'POOL_ACQUIRE_TIMEOUT' });
    expect(performance.now() - start).toBeGreaterThanOrEqual(30);
    expect(pool.stats().waiting).toBe(1);
  });

  test('a caller who joins the queue after a blocked event loop gets its whole timeout', async () => {
    const { pool } = realPool({ max: 1, acquireTimeoutMs: 150 });
    await pool.acquire();
    const ahead = times(2, () => pool.acquire().catch(() => {}));
    block(100);
    const start = performance.now();
    await expect(pool.acquire()).rejects.toMatchObject({ code: 'POOL_ACQUIRE_TIMEOUT' });
    expect(performance.now() - start).toBeGreaterThanOrEqual(150);
    await Promise.all(ahead);
  });

  test('the wait of every caller in a burst is counted from its own tick', async () => {
    const { pool } = realPool({ max: 1 });
    const lease = await pool.acquire();
    const before = pool.stats().waitMs;
    const burst = times(200, () => pool.acquire().then((next) => next.release()));
    await new Promise((resolve) => process.nextTick(resolve));
    block(30);
    await sleep(2);
    lease.release();
    await Promise.all(burst);
    expect(pool.stats().waitMs - before).toBeGreaterThanOrEqual(200 * 30);
  });

  test.each([86_400_000, -86_400_000])('a system clock moved by %i ms ends nothing', async (shiftMs) => {
    // The pool reads `Date.now` as it was when the module loaded.
    let offsetMs = 0;
    const { now } = Date;
    vi.spyOn(Date, 'now').mockImplementation(() => now() + offsetMs);
    vi.resetModules();
    const fresh = await import('../src/index.js');
    const { pool, db } = realPool({ max: 1, aliveBypassWindowMs: Infinity }, {}, fresh.createPool);
    const lease = await pool.acquire();
    const waiter = pool.acquire();
    offsetMs = shiftMs;
    await sleep(60);
    lease.release();
    await waiter;
    expect(pool.stats()).toMatchObject({ timeouts: 0, leaks: 0, evicted: 0 });
    // A jump forward is also how a machine that has slept looks.
    expect(db.count('validate')).toBe(shiftMs > 0 ? 1 : 0);
  });

  test.each(['after', 'before'])(
    'fake timers set %s the import neither stop nor hurry the pool',
    { timeout: 10_000 },
    async (order) => {
      vi.useFakeTimers();
      if (order === 'before') vi.resetModules();
      const { createPool: create } = order === 'before' ? await import('../src/index.js') : { createPool };
      const connect = (nth) => (nth < 3 ? dbError('refused') : 1);
      const { pool } = realPool({ max: 1 }, { connect }, create);
      const lease = await pool.acquire();
      const waiter = pool.query('select 1');
      await vi.advanceTimersByTimeAsync(3_600_000);
      await expect(pool.acquire({ timeoutMs: 10 })).rejects.toMatchObject({ code: 'POOL_ACQUIRE_TIMEOUT' });
      lease.release();
      await waiter;
      expect(pool.stats()).toMatchObject({ timeouts: 1, leaks: 0, evicted: 0 });
      await pool.close();
    },
  );
});

describe('async context', () => {
  const storage = new AsyncLocalStorage();

  test('callers keep their own through hand-offs, batches, transactions and errors', async () => {
    const { pool } = realPool(
      { max: 1 },
      { connect: 1, query: (text) => (text === 'insert a' ? dbError('no') : 0) },
    );
    for (let round = 0; round < 200; round++) await pool.query('select 1');
    const read = () => pool.query('select 1').then(() => storage.getStore());
    const calls = [
      () => pool.use(() => storage.getStore()),
      read,
      read,
      () => pool.transaction((tx) => tx.query('select 1').then(() => storage.getStore())),
      () => pool.query('insert a').catch(() => storage.getStore()),
      () => new Promise((resolve) => deliver(pool.query('select 2'), () => resolve(storage.getStore()))),
    ];
    const seen = await Promise.all(times(24, (at) => storage.run(at, calls[at % calls.length])));
    expect(seen).toEqual(times(24, (at) => at));
    expect(pool.stats().batches).toBeGreaterThan(0);
  });

  test("the pool's timers and its own calls to the driver have nobody's", async () => {
    const seen = new Map();
    const note = (what) => void seen.set(what, seen.get(what) ?? storage.getStore());
    const script = { query: (text) => (text === 'select slow' ? HANG : 0) };
    for (const member of ['connect', 'validate', 'reset', 'cancel', 'close'])
      script[member] = () => note(member);
    const hook = createHook({ init: (_, type) => type === 'Timeout' && note('timer') }).enable();
    onTestFinished(() => void hook.disable());
    await storage.run('request', async () => {
      const { pool } = realPool({ aliveBypassWindowMs: 0, onConnect: () => note('onConnect') }, script);
      await pool.use((lease) => lease.query('set a'));
      await pool.use((lease) =>
        lease.query('select slow', [], { timeoutMs: 50 }).catch(() => lease.query('select 1')),
      );
      await pool.query('select 1');
      await pool.close();
    });
    expect([...seen.keys()].sort()).toEqual([
      'cancel',
      'close',
      'connect',
      'onConnect',
      'reset',
      'timer',
      'validate',
    ]);
    expect([...seen].filter(([, store]) => store !== undefined)).toEqual([]);
  });

  test('inCallerContext ties a callback to the context that it was made in', () => {
    const callback = storage.run('caller', () => inCallerContext((value) => [value, storage.getStore()]));
    expect(storage.run('other', () => callback(1))).toEqual([1, 'caller']);
  });
});
