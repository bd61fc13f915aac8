import { Client, Pool, Query } from '@pool/pg/compat';
import { adminQuery, sharedDatabase } from '@pool/testbed';
import { afterEach, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { value } from './setup.js';

let url;
beforeAll(async () => {
  url = await sharedDatabase('postgres');
});
afterEach(() => vi.restoreAllMocks());

function open(config = {}) {
  const pool = new Pool({ connectionString: url, max: 1, ...config });
  onTestFinished(() => pool.end());
  return pool;
}

async function forceReset(pool) {
  const client = await pool.connect();
  await client.query("select 1, set_config('app.x', '1', false)");
  await client.query('select 1');
  client.release();
}

it("a connect hook's TRUNCATE is not repeated after a reset", async () => {
  await adminQuery(url, 'create table cache (n int)');
  const pool = open().on('connect', (client) => client.query('truncate cache'));
  await pool.query('insert into cache values (1)');
  await forceReset(pool);
  expect(await value(pool, 'select count(*)::int from cache')).toBe(1);
  expect(pool.corePool.stats()).toMatchObject({ created: 1, evicted: 0 });
});

it('set-up that also writes holds after a dirty borrow, and writes once per connection', async () => {
  await adminQuery(url, 'create table logins (pid int primary key)');
  const pool = open({
    onConnect: (client) => client.query("set app.a = 'hook'; insert into logins values (pg_backend_pid())"),
  });
  await forceReset(pool);
  expect(await value(pool, "select current_setting('app.a') || count(*) from logins")).toBe('hook1');
});

it('a helper that a hook left on the client cannot leak a tenant', async () => {
  const pool = open().on('connect', (client) => {
    client.setTenant = (tenant) => client.query("select set_config('app.tenant', $1, false)", [tenant]);
  });
  const client = await pool.connect();
  await client.setTenant('acme');
  client.release();
  expect(await value(pool, "select current_setting('app.tenant', true)")).toBe('');
});

it("the client of the 'connect' event releases the open checkout", async () => {
  let physical;
  const pool = open().on('connect', (client) => (physical = client));
  await pool.connect();
  physical.release();
  physical.release(true);
  expect([pool.totalCount, pool.idleCount]).toEqual([1, 1]);
});

it('a named statement fails once after a migration, and then works again', async () => {
  await adminQuery(url, 'create table grown as select 1 as a');
  const pool = open();
  const named = { name: 'grown', text: 'select * from grown' };
  await pool.query(named);
  await adminQuery(url, 'alter table grown add b int');
  await expect(pool.query(named)).rejects.toMatchObject({ code: '0A000' });
  expect((await pool.query(named)).rows).toEqual([{ a: 1, b: null }]);
});

it("a patch of pg's Query shapes the rows", async () => {
  const { handleRowDescription } = Query.prototype;
  vi.spyOn(Query.prototype, 'handleRowDescription').mockImplementation(function (message) {
    for (const field of message.fields) field.name = field.name.replace('_id', 'Id');
    handleRowDescription.call(this, message);
  });
  expect((await open().query('select $1::int as user_id', [1])).rows).toEqual([{ userId: 1 }]);
});

it('a Client subclass sees each statement, and its sessions are still reset', async () => {
  class Rewriting extends Client {
    async query(text, ...rest) {
      return await super.query(typeof text === 'string' ? text.replace('?', '$1') : text, ...rest);
    }
  }
  const pool = open({ Client: Rewriting });
  await forceReset(pool);
  expect(await value(pool, "select ?::text || current_setting('app.x')", ['clean'])).toBe('clean');
  expect(pool.corePool.stats()).toMatchObject({ created: 1, evicted: 0 });
});

it("a tracer's wrapper sees every read", async () => {
  const spy = Object.assign(vi.spyOn(Client.prototype, 'query'), { __wrapped: true });
  const pool = open();
  await Promise.all(Array.from({ length: 40 }, (_, n) => pool.query('select $1::int as traced', [n])));
  expect(
    spy.mock.calls.filter(([query]) => (query.text ?? query) === 'select $1::int as traced'),
  ).toHaveLength(40);
});
