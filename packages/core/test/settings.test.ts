import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, test } from 'vitest';
import { bare, dbError, setUp } from './support/set-up.js';

const given = async (scope, options?) => (await scope.query('select 1', [], options)).rows[0].given;

describe.each([undefined, 5])('where settings take %s ms', (ms) => {
  test.each([
    ['query', (pool, options) => given(pool, options)],
    ['transaction', (pool, options) => pool.transaction(given, options)],
    ['use', (pool, options) => pool.use(given, options)],
    ["the driver's own API", (pool, options) => pool.use((lease) => given(lease.connection), options)],
  ])('they hold for %s, and for no later caller', async (_, call) => {
    const { pool, run } = setUp({ max: 1, sessionReset: 'never' }, { settings: ms });
    expect(await run(call(pool, { settings: { tenant: 1, other: undefined } }))).toEqual({ tenant: 1 });
    expect(await run(call(pool, undefined))).toBeUndefined();
  });

  test("a statement or savepoint can have its own, on top of its borrow's", async () => {
    const { pool, run } = setUp({}, { settings: ms });
    const work = async (tx) => [
      await given(tx, { settings: { b: 2 } }),
      await tx.transaction(given, { settings: { a: 3 } }),
      await given(tx),
    ];
    expect(await run(pool.transaction(work, { settings: { a: 1 } }))).toEqual([
      { a: 1, b: 2 },
      { a: 3 },
      { a: 1 },
    ]);
  });
});

test("the pool's function is read in each caller's context, and a call's own win", async () => {
  const store = new AsyncLocalStorage();
  const { pool, run } = setUp(
    { max: 1, settings: () => ({ tenant: store.getStore(), app: 'x' }) },
    { query: 5 },
  );
  const calls = [
    store.run('a', () => given(pool)),
    store.run('b', () => pool.use(given)),
    store.run('c', () => pool.transaction(given, { settings: { app: 'y' } })),
  ];
  expect(await run(Promise.all(calls))).toEqual([
    { tenant: 'a', app: 'x' },
    { tenant: 'b', app: 'x' },
    { tenant: 'c', app: 'y' },
  ]);
});

test.each([
  { a: {} },
  { a: NaN },
  { a: new Date() },
  { '': 1 },
  [1],
  new Map([['a', 1]]),
  'a=1',
  Promise.resolve({}),
])('%o is refused before anything is sent', async (settings) => {
  const { pool, db, failure } = setUp({ settings: () => settings });
  for (const call of [pool.query('select 1'), pool.acquire(), pool.transaction(() => {})].map((made) =>
    failure(made),
  ))
    expect(await call).toMatchObject({ code: 'POOL_INVALID_OPTION' });
  expect(db.log).toEqual([]);
});

test.each([
  [{ 'bad name': 1 }, {}],
  [{ a: 1 }, { settings: dbError('bad name') }],
])('nothing runs without its settings, and no slot is lost (%#)', async (settings, script) => {
  const { pool, db, run, failure } = setUp({ max: 1 }, script);
  for (const call of [
    () => given(pool, { settings }),
    () => pool.use(given, { settings }),
    () => pool.transaction(given, { settings }),
  ])
    expect((await failure(call())).message).toBe('bad name');
  expect(db.requests).toEqual([]);
  await run(pool.acquire());
});

test('a driver that has no settings says so', async () => {
  const { pool, failure } = setUp({}, {}, { adapt: bare });
  expect(await failure(pool.acquire({ settings: { a: 1 } }))).toMatchObject({ code: 'POOL_UNSUPPORTED' });
});

test("a call's undefined leaves the pool's value in force, and null lifts it", async () => {
  const { pool, run } = setUp({ settings: () => ({ role: 'restricted' }) });
  expect(await run(given(pool, { settings: { role: undefined } }))).toEqual({ role: 'restricted' });
  expect(await run(given(pool, { settings: { role: null } }))).toEqual({ role: null });
});
