import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, test } from 'vitest';
import { createPool } from '../src/index.js';
import { scriptedDriver } from './support/scripted-driver.js';
import { dbError, setUp } from './support/set-up.js';

const TEXT = "select 'secret', ?";
const ROUTES = [
  ['pool.query', (pool) => pool.query(TEXT, ['hidden'])],
  ['a lease', (pool) => pool.use((lease) => lease.query(TEXT, ['hidden']))],
  ['a transaction', (pool) => pool.transaction((tx) => tx.query(TEXT, ['hidden']))],
  ["the driver's own API", (pool) => pool.use((lease) => lease.connection.query(TEXT))],
];

test.each(ROUTES)(
  "a statement of %s is reported in its caller's context, without values",
  async (_, call) => {
    const error = dbError('bad');
    const steps = [20, { ms: 5, error }];
    const { pool, run } = setUp({ max: 1 }, { query: (text) => (text === TEXT ? steps.shift() : 0) });
    const store = new AsyncLocalStorage();
    const events = [];
    pool.on('query', (event) => events.push({ ...event, caller: store.getStore() }));
    await run(Promise.allSettled([store.run('a', call, pool), store.run('b', call, pool)]));
    expect(events).toEqual([
      { pool: 'test', caller: 'a', text: 'select ?, ?', waitMs: 0, durationMs: 20, rowCount: 1 },
      { pool: 'test', caller: 'b', text: 'select ?, ?', waitMs: 20, durationMs: 5, error },
    ]);
  },
);

test.each([
  ['pool.query', (pool) => pool],
  ['a lease', (pool) => pool.acquire()],
])("the error of %s has the caller's frame", async (_, scopeOf) => {
  const { pool, failure } = setUp({}, { query: { ms: 5, error: dbError('bad') } });
  async function loadInvoices() {
    await (await scopeOf(pool)).query('select 1');
  }
  expect((await failure(loadInvoices())).stack).toContain('loadInvoices');
});

test('a listener that throws becomes a warning, and an unknown event is refused', async () => {
  const { pool, run, warnings } = setUp();
  pool.on('query', (event) => event.no.such);
  await run(pool.query('select 1'));
  expect(warnings).toMatchObject([{ code: 'POOL_HOOK_FAILED' }]);
  expect(() => pool.on('error', () => {})).toThrow(/no event "error".*query/);
});

test('a driver with a half-made capability, or a member outside one, is refused', () => {
  const { driver } = scriptedDriver();
  expect(() => createPool({ ...driver, status: { read: driver.status.read } })).toThrow(
    'has no status.settle',
  );
  expect(() => createPool({ ...driver, reset: driver.session.reset })).toThrow('Move reset to session.reset');
});
