import { EventEmitter } from 'node:events';
import { inspect } from 'node:util';
import { expect, test, vi } from 'vitest';
import { guard } from '../src/adapter/index.js';
import { setUp } from './support/set-up.js';

class Client extends EventEmitter {
  sent = [];
  timezone = 'utc';
  send(text) {
    this.sent.push(text);
    return this;
  }
  ping() {
    this.sent.push('ping');
  }
  escape(text) {
    return `'${text}'`;
  }
}

async function borrowed(options?) {
  const client = new Client();
  const rules = { inert: new Set(['escape']), harmless: new Set(['ping']) };
  const adapt = (driver) => ({
    ...driver,
    expose: (_, borrow) => guard(client, borrow, rules, { version: 2, secret: 'utc' }),
  });
  const context = setUp({ max: 1, ...options }, {}, { adapt });
  const lease = await context.run(context.pool.acquire());
  const next = async () => {
    lease.release();
    return (await context.run(context.pool.acquire())).connection;
  };
  return { ...context, client, handle: lease.connection, next };
}

test('looks like the connection, and never hands out the real one', async () => {
  const { handle } = await borrowed();
  expect(handle).toBeInstanceOf(Client);
  expect([handle.timezone, handle.version, 'send' in handle, 'version' in handle]).toEqual([
    'utc',
    2,
    true,
    true,
  ]);
  expect(handle.send('a') === handle && handle.on('notice', () => {}) === handle).toBe(true);
});

test.each([
  ['send', 1],
  ['ping', 0],
  ['escape', 0],
  ['listenerCount', 0],
])('%s leads to %i resets', async (method, resets) => {
  const { handle, db, next } = await borrowed();
  handle[method]('a');
  await next();
  expect(db.count('reset')).toBe(resets);
});

test('after the borrow it refuses by promise or callback, even through a method taken before', async () => {
  const { handle, client, next } = await borrowed();
  const send = handle.send.bind(handle);
  await next();
  const released = { code: 'POOL_LEASE_RELEASED' };
  await expect(send('a')).rejects.toMatchObject(released);
  await expect(handle.ping()).rejects.toMatchObject(released);
  expect(await new Promise((callback) => handle.send('a', callback))).toMatchObject(released);
  expect(['a'].map(handle.escape)).toEqual(["'a'"]);
  expect(client.sent).toEqual([]);
});

test("listeners end with the borrow, and a borrower cannot remove anybody else's", async () => {
  const { handle, client, next } = await borrowed();
  const [pools, shared, removed] = [vi.fn(), vi.fn(), vi.fn()];
  client.on('notice', pools);
  handle.on('notice', removed).off('notice', pools).removeAllListeners();
  handle.on('notice', shared).once('notice', removed);
  (await next()).on('notice', shared);
  handle.off('notice', shared).on('notice', removed);
  expect(client.listeners('notice')).toEqual([pools, shared]);
});

test('property writes end with the borrow', async () => {
  const { handle, next } = await borrowed();
  Object.assign(handle, { timezone: 'cet', send: () => 'patched' });
  expect([handle.timezone, handle.send()]).toEqual(['cet', 'patched']);
  expect((await next()).timezone).toBe('utc');
});

test("onConnect's writes and listeners last, and do not pile up over resets", async () => {
  const onConnect = ({ connection }) => void (connection.on('notice', () => {}).timezone = 'cet');
  const { handle, client, db, next } = await borrowed({ onConnect });
  handle.send('a');
  expect((await next()).timezone).toBe('cet');
  expect([db.count('reset'), client.listenerCount('notice')]).toEqual([1, 1]);
});

test('works behind a Proxy of the borrower, and shows nothing of the connection', async () => {
  const { handle, client } = await borrowed();
  const wrapped = new Proxy(handle, {});
  expect([wrapped.send('a') === wrapped, wrapped.version, client.sent]).toEqual([true, 2, ['a']]);
  expect(inspect(handle, { showHidden: true, getters: true, depth: 10 })).not.toContain('utc');
});

test('what onConnect writes over an overridden member reaches the connection', async () => {
  const { client } = await borrowed({ onConnect: ({ connection }) => void (connection.version = 3) });
  expect(client.version).toBe(3);
});
