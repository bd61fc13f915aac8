import { startFaultProxy } from '@pool/conformance';
import { createPool } from '@pool/core';
import { listen, pgDriver } from '@pool/pg';
import compat from '@pool/pg/compat';
import { adminQuery, startPgBouncer, startPostgres } from '@pool/testbed';
import { AsyncLocalStorage } from 'node:async_hooks';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';

let server;
beforeAll(async () => (server = await startPostgres()));
afterAll(() => server.stop());

function open(url = server.url, options = {}) {
  const pool = createPool(pgDriver(url), options);
  onTestFinished(() => pool.close({ timeoutMs: 2000 }));
  return pool;
}
const notify = (channel, payload) => adminQuery(server.url, `select pg_notify($$${channel}$$, '${payload}')`);
const until = (read) => expect.poll(read, { timeout: 20_000 });
const through = ({ port }) => Object.assign(new URL(server.url), { port }).href;

async function subscribe(pool, channel, options = {}) {
  const heard = [];
  const onReconnect = () => heard.push('(gap)');
  const subscription = await listen(pool, channel, (payload) => heard.push(payload), {
    onReconnect,
    ...options,
  });
  return { heard, ...subscription };
}

test('subscriptions share one connection, which goes back with the last', async () => {
  const pool = open();
  const odd = 'Jobs"; drop table x; --';
  const [first, second, other] = await Promise.all(
    ['jobs', 'jobs', odd].map((name) => subscribe(pool, name)),
  );
  expect(pool.stats()).toMatchObject({ total: 1, idle: 0 });
  await notify('jobs', 'one');
  await until(() => first.heard).toEqual(['one']);
  await first.unsubscribe();
  await notify('jobs', 'two');
  await notify(odd, '');
  await until(() => other.heard).toEqual(['']);
  expect([first.heard, second.heard]).toEqual([['one'], ['one', 'two']]);

  await Promise.all([second.unsubscribe(), other.unsubscribe(), other.unsubscribe()]);
  await until(() => pool.stats()).toMatchObject({ total: 1, idle: 1 });
  expect((await pool.query('select pg_listening_channels()')).rows).toEqual([]);
});

test('a subscription made while the last one leaves is heard', async () => {
  const pool = open();
  let current = await subscribe(pool, 'jobs');
  for (let round = 0; round < 12; round++) {
    const leaving = current.unsubscribe();
    if (round % 3 === 1) await new Promise(setImmediate);
    if (round % 3 === 2) await leaving;
    current = await subscribe(pool, 'jobs');
    await pool.query('notify jobs');
    await until(() => current.heard).toEqual(['']);
  }
});

test('says after a restart that notifications may have been missed, once it listens again', async () => {
  const onError = vi.fn();
  const { heard } = await subscribe(open(), 'jobs', { onError });
  await server.restart();
  await until(() => heard).toEqual(['(gap)']);
  await notify('jobs', 'after');
  await until(() => heard).toEqual(['(gap)', 'after']);
  expect(onError).toHaveBeenCalled();
});

test('warns of a gap if no callback would tell of it', async () => {
  using warning = vi.spyOn(process, 'emitWarning').mockImplementation(() => undefined);
  await using proxy = await startFaultProxy(server);
  await using subscription = await listen(open(through(proxy)), 'jobs', () => undefined);
  expect(subscription.channel).toBe('jobs');
  proxy.reset();
  await until(() => warning.mock.calls.join()).toMatch(/"jobs": notifications may be missed/);
});

test('replaces a link that has gone silent, even in a pool of one', async () => {
  await using proxy = await startFaultProxy(server);
  const pool = open(through(proxy), { max: 1, validationTimeoutMs: 500 });
  const { heard } = await subscribe(pool, 'jobs', { heartbeatMs: 700 });
  proxy.dropLinks();
  await notify('jobs', 'lost');
  await until(() => heard).toEqual(['(gap)']);
  await notify('jobs', 'after');
  await until(() => heard).toEqual(['(gap)', 'after']);
});

test.each(['healthy', 'silent', 'unreachable'])(
  'ends with the pool while the server is %s',
  async (state) => {
    await using proxy = await startFaultProxy(server);
    const pool = open(through(proxy), { validationTimeoutMs: 500 });
    const { heard, unsubscribe } = await subscribe(pool, 'jobs');
    if (state === 'silent') proxy.blackHole();
    if (state === 'unreachable') {
      proxy.refuse();
      proxy.reset();
      await until(() => proxy.attempts).toBeGreaterThan(2);
    }
    const reclaimed = vi.fn();
    pool.on('reclaim', reclaimed);
    await pool.close();
    expect(reclaimed).not.toHaveBeenCalled();
    await unsubscribe();
    proxy.restore();
    await until(() => proxy.open).toBe(0);
    expect(heard).toEqual([]);
    await expect(subscribe(pool, 'jobs')).rejects.toMatchObject({ code: 'POOL_CLOSED' });
  },
);

test('a first subscription that cannot connect rejects, and leaves nothing running', async () => {
  const pool = open(server.url.replace(/postgres$/, 'missing'));
  await expect(subscribe(pool, 'jobs')).rejects.toMatchObject({ code: 'POOL_CONNECT_FAILED' });
  expect(pool.stats()).toMatchObject({ total: 0, waiting: 0 });
});

test('each handler runs in its own context, and one that throws harms no other', async () => {
  const pool = open();
  const store = new AsyncLocalStorage();
  const seen = [];
  const onError = (error) => seen.push(error.message);
  const fail = () => {
    throw new Error(`thrown in ${store.getStore()}`);
  };
  await store.run('a', () => listen(pool, 'jobs', fail, { onError }));
  await store.run('b', () => listen(pool, 'jobs', () => seen.push(store.getStore())));
  await notify('jobs', 'x');
  await until(() => seen.toSorted()).toEqual(['b', 'thrown in a']);
});

test('does not join an ambient transaction, whose rollback would undo it', async () => {
  const pool = open();
  const { heard } = await pool.transaction(() => subscribe(pool, 'jobs'), { ambient: true, rollback: true });
  await notify('jobs', 'x');
  await until(() => heard).toEqual(['x']);
});

test("works on a drop-in's corePool, and ends with it", async () => {
  const pool = new compat.Pool({ connectionString: server.url });
  await expect(listen(pool, 'jobs', () => undefined)).rejects.toThrow(/corePool/);
  const { heard } = await subscribe(pool.corePool, 'jobs');
  await pool.query("notify jobs, 'x'");
  await until(() => heard).toEqual(['x']);
  await pool.end();
});

test.each(['', 'a\0b', 'é'.repeat(32), undefined])('refuses the channel %j', async (channel) => {
  await expect(subscribe(open(), channel)).rejects.toThrow(/1 to 63 bytes/);
});

test.each(['auto', 'transaction'])('refuses behind a transaction pooler (pooler: %s)', async (pooler) => {
  await using bouncer = await startPgBouncer(server.url, { poolMode: 'transaction' });
  const dropIn = new compat.Pool({ connectionString: bouncer.url, poolOptions: { pooler } });
  for (const pool of [open(bouncer.url, { pooler }), dropIn.corePool])
    await expect(subscribe(pool, 'jobs')).rejects.toThrow(/pooler/);
  await dropIn.end();
  expect(await adminQuery(bouncer.url, 'select pg_listening_channels()')).toEqual([]);
});

test('works behind a session pooler', async () => {
  await using bouncer = await startPgBouncer(server.url, { poolMode: 'session' });
  const { heard, unsubscribe } = await subscribe(open(bouncer.url, { pooler: 'session' }), 'jobs');
  await notify('jobs', 'x');
  await until(() => heard).toEqual(['x']);
  await unsubscribe();
});
