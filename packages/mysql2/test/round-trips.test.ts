import { adminQuery, sharedDatabase } from '@pool/testbed';
import { beforeAll, expect, test } from 'vitest';
import { relayTo } from './relay.js';
import { first, openPool, untilBatched } from './support.js';

const READ = 'select n from account where id = ?';
const WRITE = 'update account set n = n + 1 where id = ?';
let url;

beforeAll(async () => {
  url = await sharedDatabase('mysql');
  await adminQuery(url, 'create table account (id int primary key, n int)');
  await adminQuery(url, 'insert into account values (1, 0), (2, 0)');
});

const trips = (commands) => commands.filter(({ overlaps }) => !overlaps).length;
const texts = (commands) => commands.map(({ text }) => text);
const transfer = (pool) =>
  pool.transaction(async (tx) => {
    await tx.query(READ, [1]);
    await tx.query(WRITE, [1]);
  });

async function warm(work, options = {}) {
  const relay = await relayTo(url);
  const pool = openPool(relay.url, options);
  for (let n = 0; n < 3; n++) await work(pool);
  return { pool, sent: await relay.during(() => work(pool)), relay };
}

test.each([
  ['a text', (pool) => pool.query('select n from account')],
  ['a read with values', (pool) => pool.query(READ, [1])],
  ['a write with values', (pool) => pool.query(WRITE, [1])],
  ['a read with settings', (pool) => pool.query('select @tenant, ?', [1], { settings: { tenant: 'a' } })],
])('%s takes one round trip, with its cleaning and with a set-up hook', async (_, work) => {
  const { sent } = await warm(work, { onConnect: (session) => session.query("set time_zone = '+02:00'") });
  expect(trips(sent)).toBeLessThanOrEqual(1);
  expect(texts(sent)).not.toContain('PREPARE');
});

test('a lease with no prepared statements takes one round trip, with the cleaning of the last', async () => {
  const lend = (pool) => pool.use((lease) => lease.query('select n from account'));
  const { sent } = await warm(async (pool) => {
    for (let n = 0; n < 10; n++) await lend(pool);
  });
  expect(trips(sent)).toBeLessThanOrEqual(11);
});

test('a transaction of a read and a write takes three round trips, and keeps its statements', async () => {
  const { sent } = await warm(transfer);
  expect(trips(sent)).toBeLessThanOrEqual(3);
  expect(texts(sent).slice(0, 4)).toEqual(['start transaction', 'EXECUTE', 'EXECUTE', 'commit']);
});

test('a waiting transaction starts behind the COMMIT of the last', async () => {
  const transferByText = (pool) =>
    pool.transaction(async (tx) => {
      for (const text of [READ, WRITE]) await tx.query(text.replace('?', '1'));
    });
  const { sent } = await warm((pool) => Promise.all(Array.from({ length: 10 }, () => transferByText(pool))));
  expect(trips(sent)).toBeLessThan(30);
});

test('waiting transactions that keep their statements wait for no more than the COMMIT of the last', async () => {
  const { sent } = await warm((pool) => Promise.all(Array.from({ length: 10 }, () => transfer(pool))));
  expect(trips(sent)).toBeLessThanOrEqual(30);
  expect(texts(sent.filter(({ overlaps }) => !overlaps))).not.toContain('PREPARE');
});

test('a sweep that runs often is prepared', async () => {
  const { sent } = await warm(async (pool) => {
    for (let n = 0; n < 20; n++) await pool.query(WRITE, [1]);
  });
  expect(new Set(texts(sent))).toEqual(new Set(['EXECUTE']));
});

test('prepared reads share one write and one sweep', async () => {
  const { pool, relay } = await warm((pool) => pool.query(READ, [1]));
  const sent = texts(await relay.during(() => untilBatched(pool, () => pool.query(READ, [1]))));
  expect(sent.join()).toContain('EXECUTE,EXECUTE');
  expect(sent).not.toContain('RESET');
});

test.each([READ, WRITE])('if BEGIN fails, so does %s, and nothing is stored', async (text) => {
  let breaks = false;
  const onCommand = (sent) => (breaks && sent.text === 'start transaction' ? 'start transactioX' : undefined);
  const relay = await relayTo(url, { onCommand });
  const pool = openPool(relay.url);
  for (let n = 0; n < 2; n++) await pool.transaction((tx) => tx.query(text, [3]));
  breaks = true;
  const codes = [];
  const carryOn = async (tx) => {
    for (const next of [text, WRITE])
      await tx.query(next, [2]).catch(({ errno, cause }) => codes.push(errno ?? cause?.errno));
  };
  await expect(pool.transaction(carryOn)).rejects.toThrow();
  expect(codes).toEqual([1064, 1064]);
  expect(await first(pool, READ, [2])).toEqual({ n: 0 });
});

test("the next transaction's BEGIN does not commit what a failed COMMIT left open", async () => {
  let breaks = 0;
  const relay = await relayTo(url, {
    onCommand: ({ text }) => (text === 'commit' && breaks-- > 0 ? 'commiX' : undefined),
  });
  const pool = openPool(relay.url);
  await transfer(pool);
  breaks = 1;
  const [failed, next] = await Promise.allSettled([
    pool.transaction((tx) => tx.query(WRITE, [2])),
    pool.transaction((tx) => first(tx, READ, [2])),
  ]);
  expect([failed.status, next.value]).toEqual(['rejected', { n: 0 }]);
  expect(await first(pool, READ, [2])).toEqual({ n: 0 });
});
