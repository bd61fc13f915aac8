import { mysql2Driver } from '@pool/mysql2';
import { sharedDatabase } from '@pool/testbed';
import mysql from 'mysql2/promise';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { relayTo } from './relay.js';
import { first, openPool } from './support.js';

const PROXY_ID = 4_000_000;
let url;
beforeAll(async () => {
  url = await sharedDatabase('mysql');
});

async function work(pool) {
  const numbers = Array.from({ length: 60 }, (_, n) => ({ n }));
  const read = (queryable, n) => first(queryable, 'select ? as n', [n]);
  expect(await Promise.all(numbers.map(({ n }) => read(pool, n)))).toEqual(numbers);
  expect(await Promise.all(numbers.map(({ n }) => pool.transaction((tx) => read(tx, n))))).toEqual(numbers);
  await pool.use((lease) => lease.query('set @left = 1'));
  expect(await first(pool, 'select @left as n')).toEqual({ n: null });
}

test.each(['drop', 'swallow'])(
  'works through a relay that will %s an overlapping command',
  async (verdict) => {
    const relay = await relayTo(url, { onCommand: ({ overlaps }) => (overlaps ? verdict : undefined) });
    const pool = openPool(relay.url, { max: 2 });
    await pool.query('select 1');
    const later = await relay.during(() => work(pool));
    expect(later.filter(({ overlaps }) => overlaps)).toEqual([]);
  },
);

test.each([
  ['greets with an id of its own', { greetsAs: PROXY_ID }, {}],
  ['the user has named', {}, { pooler: 'session' }],
])('behind a proxy that %s, nothing overlaps and no tracking is set', async (_, proxy, options) => {
  const relay = await relayTo(url, proxy);
  const pool = openPool(relay.url, options);
  await work(pool);
  expect(relay.log.filter(({ overlaps, text }) => overlaps || /session_track|set role/.test(text))).toEqual(
    [],
  );
  expect(pool.stats().created).toBe(1);
});

test('behind a transaction pooler it sends no reset, and refuses a change to the session', async () => {
  const relay = await relayTo(url, { greetsAs: PROXY_ID });
  const pool = openPool(relay.url, { pooler: 'transaction' });
  await pool.query('create procedure nothing() do 0');
  const sent = await relay.during(async () => {
    await pool.query('call nothing()');
    await pool.query('select 1');
  });
  expect(sent.map(({ text }) => text)).toEqual(['call nothing()', 'select 1']);
  await expect(pool.use((lease) => lease.query('set @a = 1'))).rejects.toThrow(/settings/);
  expect(pool.stats().created).toBe(1);
});

test('sends no KILL for an id that the server has not confirmed', async () => {
  const bystander = await mysql.createConnection(url);
  onTestFinished(() => bystander.end());
  const relay = await relayTo(url, { greetsAs: bystander.threadId });
  const pool = openPool(relay.url);
  await expect(pool.query('select sleep(1)', [], { timeoutMs: 200 })).rejects.toMatchObject({
    code: 'POOL_QUERY_TIMEOUT',
  });
  expect(await first(pool, 'select 1 as n')).toEqual({ n: 1 });
  expect(relay.log.filter(({ text }) => /kill/.test(text))).toEqual([]);
});

test("works on a server that refuses the pool's own statements", async () => {
  const onCommand = ({ text }) => (text.includes('@@') ? '?'.repeat(text.length) : undefined);
  await work(openPool((await relayTo(url, { onCommand })).url));
});

test("a connect does not wait for the pool's own statements to get through a pooler's queue", async () => {
  const relay = await relayTo(url, { onCommand: () => 'swallow' });
  const pool = openPool(relay.url, { minIdle: 1 });
  await pool.ready();
  expect(pool.stats().created).toBe(1);
});

test('tells a statement that is running from one that never arrived', async () => {
  const relay = await relayTo(url, { onCommand: ({ text }) => (text === 'do 42' ? 'swallow' : undefined) });
  const driver = mysql2Driver(relay.url);
  const context = { poolName: 'test', pooler: 'auto', sessionReset: 'auto' };
  const open = async () => {
    const connection = await driver.connect(new AbortController().signal, context);
    onTestFinished(() => connection.destroy());
    await connection.run('do 0');
    return connection;
  };
  const [slow, silent, other] = [await open(), await open(), await open()];
  slow.run('do sleep(5)').catch(() => {});
  silent.run('do 42').catch(() => {});
  await vi.waitFor(async () => expect(await driver.link.isRunning(slow, other)).toBe(true));
  expect(await driver.link.isRunning(silent, other)).toBe(false);
});

test.each([
  [{ errno: 1015 }, 'read-only'],
  [{ errno: 1040 }, 'too-many-connections'],
  [
    { errno: 1226, message: "User 'a' has exceeded the 'max_user_connections' resource" },
    'too-many-connections',
  ],
  [{ errno: 1226, message: "User 'a' has exceeded the 'max_questions' resource" }, undefined],
])('classifies %j as %s', (fields, kind) => {
  expect(mysql2Driver(url).errors.classify(Object.assign(new Error(), fields))).toBe(kind);
});
