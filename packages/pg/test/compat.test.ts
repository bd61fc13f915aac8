import { startFaultProxy } from '@pool/conformance';
import ours, * as named from '@pool/pg/compat';
import { adminQuery, freePort, sharedDatabase } from '@pool/testbed';
import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { inspect } from 'node:util';
import stock from 'pg';
import Cursor from 'pg-cursor';
import { beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { value } from './setup.js';

let url;
beforeAll(async () => {
  url = await sharedDatabase('postgres');
  await adminQuery(
    url,
    "create table things (id int primary key, name text); insert into things values (1, 'a'), (2, null)",
  );
});

function open(config = {}, module = ours) {
  const pool = new module.Pool({ connectionString: url, ...config });
  onTestFinished(() => (pool.ending ? undefined : pool.end()));
  return pool;
}

const shown = (result) =>
  Array.isArray(result)
    ? result.map(shown)
    : { ...result, _parsers: 0, _types: 0, _prebuiltEmptyResultObject: 0 };
const failure = (promise) =>
  promise.then(
    () => 'no error',
    ({ message, code }) => ({ message, code }),
  );
const counters = (pool) => [pool.totalCount, pool.idleCount, pool.waitingCount, pool.expiredCount];
const upperCase = { getTypeParser: () => (text) => text.toUpperCase() };
const at = (port) => Object.assign(new URL(url), { port }).href;

/** Each gives what a program could observe, and runs on both pools. */
const PROGRAMS = {
  async 'results of every form of query, cold, prepared and batched'(make) {
    const pool = make({ max: 2 });
    const calls = [
      ['select * from things order by id'],
      ['select * from things where id = $1', [1]],
      ['select * from things where id = $1', [9]],
      [{ text: 'select * from things where id = $1', values: [2], rowMode: 'array' }],
      [{ text: 'select name, name from things where id = $1', types: upperCase }, [1]],
      [
        {
          name: 'named',
          text: 'select $1::int[], $2::jsonb, $3::bytea',
          values: [[1, null], { a: 1 }, Buffer.from('x')],
        },
      ],
      ['update things set name = name where id = $1', [1]],
      ['select 1; select 2'],
      [''],
      ['select'],
    ];
    const seen = [];
    for (const call of calls) {
      for (let round = 0; round < 3; round++)
        seen.push(await Promise.all(Array.from({ length: 8 }, () => pool.query(...call).then(shown))));
    }
    return seen;
  },
  async 'query errors'(make) {
    const pool = make();
    const calls = [['selec 1'], ['select $1::int', ['x']], ['select $1::int', 'x'], ['select $1::int'], [{}]];
    return Promise.all(calls.map((call) => failure(pool.query(...call))));
  },
  async 'callback forms'(make) {
    const pool = make();
    const viaPool = await new Promise((resolve) =>
      pool.query('select $1::int as n', [1], (error, result) => resolve([error, result.rows])),
    );
    const viaClient = await new Promise((resolve) =>
      pool.connect((error, client, release) =>
        client.query('select 2 as n', (queryError, result) => {
          release();
          resolve([error, queryError, result.rows, release === client.release]);
        }),
      ),
    );
    const failed = await new Promise((resolve) => pool.query('selec', (error) => resolve(error.code)));
    return [viaPool, viaClient, failed, await new Promise((resolve) => pool.end((...args) => resolve(args)))];
  },
  async 'events and counters'(make) {
    const pool = make({ max: 1 });
    const seen = [counters(pool)];
    for (const event of ['connect', 'acquire', 'release', 'remove']) pool.on(event, () => seen.push(event));
    const client = await pool.connect();
    const queued = pool.query('select 1');
    seen.push(counters(pool));
    client.release();
    await queued;
    seen.push(counters(pool));
    (await pool.connect()).release(true);
    await once(pool, 'remove');
    return [seen, counters(pool)];
  },
  async 'timeouts and end'(make) {
    const pool = make({ max: 1, connectionTimeoutMillis: 700 });
    const client = await pool.connect();
    const timedOut = await failure(pool.connect());
    client.release();
    await pool.end();
    return [
      timedOut,
      await failure(pool.query('select 1')),
      await failure(pool.end()),
      pool.ending,
      pool.ended,
    ];
  },
  async 'connect failures'(make, { silentPort, closedPort }) {
    const wrongPassword = Object.assign(new URL(url), { password: 'wrong' }).href;
    const configs = [
      { connectionString: at(closedPort) },
      { connectionString: wrongPassword },
      { connectionString: at(silentPort), connectionTimeoutMillis: 200 },
      { onConnect: () => Promise.reject(new Error('set-up failed')) },
      { verify: (client, done) => done(new Error('not verified')) },
    ];
    return Promise.all(configs.map((config) => failure(make(config).query('select 1'))));
  },
  async 'maxUses, idleTimeoutMillis and min'(make) {
    const worn = make({ max: 1, maxUses: 2 });
    const pids = new Set();
    for (let run = 0; run < 6; run++) pids.add(await value(worn, 'select pg_backend_pid()'));
    const pool = make({ min: 1, idleTimeoutMillis: 50 });
    for (const client of await Promise.all([pool.connect(), pool.connect(), pool.connect()]))
      client.release();
    await expect.poll(() => pool.totalCount).toBe(1);
    return [pids.size, counters(pool)];
  },
  async 'the error event of an idle client'(make) {
    const pool = make();
    const pid = await value(pool, 'select pg_backend_pid()');
    const [[error, client]] = await Promise.all([
      new Promise((resolve) => pool.on('error', (...args) => resolve(args))),
      adminQuery(url, `select pg_terminate_backend(${pid})`),
    ]);
    return [error.code, error.client === client, client.processID === pid, await value(pool, 'select 1')];
  },
  async 'a client whose query was wrapped at connect'(make) {
    const pool = make();
    const logged = [];
    pool.on('connect', (client) => {
      const query = client.query.bind(client);
      client.query = (...args) => (logged.push(args[0]), query(...args));
    });
    await pool.query('select 1');
    await pool.query('select $1::int', [2]);
    return logged.filter((text) => typeof text === 'string' && text.startsWith('select'));
  },
  async 'a release before the answer, and values that change after the call'(make) {
    const pool = make({ max: 1 });
    const seen = [];
    for (let run = 0; run < 8; run++) {
      const client = await pool.connect();
      const values = [run];
      const answer = client.query('select $1::int as n, pg_backend_pid() as pid', values);
      values[0] = 99;
      client.release();
      seen.push((await answer).rows[0]);
    }
    return [seen.map(({ n }) => n), new Set(seen.map(({ pid }) => pid)).size];
  },
  async 'a slot that is free again after query_timeout'(make) {
    const pool = make({ max: 1, query_timeout: 1000, connectionTimeoutMillis: 5000 });
    const write = await failure(
      pool.query("insert into things select 1, 'x' from pg_sleep(20) on conflict do nothing"),
    );
    const read = await failure(pool.query({ text: 'select pg_sleep(20)', query_timeout: 100 }));
    return [write, read, await value(pool, 'select 1')];
  },
  async 'calls through a Proxy'(make) {
    const pool = make();
    const lazy = new Proxy({}, { get: (_, key) => pool[key] });
    (await lazy.connect()).release();
    return [await value(lazy, 'select 1'), await value(new Proxy(pool, {}), 'select 2'), lazy.totalCount];
  },
  async 'parameter types'(make) {
    return (await make().query({ text: 'delete from things where $1 is null', values: [1], types: [23] }))
      .rowCount;
  },
  async 'cursors and notifications'(make) {
    const pool = make();
    const client = await pool.connect();
    const rows = await client.query(new Cursor('select id from things order by id')).read(5);
    await client.query('listen news');
    const [[{ payload }]] = await Promise.all([
      once(client, 'notification'),
      pool.query("notify news, 'hello'"),
    ]);
    client.release();
    return [rows, payload, client instanceof stock.Client, client.escapeIdentifier('a"b')];
  },
};

describe('the same program sees the same on pg.Pool and on ours', () => {
  it.each(Object.keys(PROGRAMS))('%s', async (name) => {
    const silent = await startFaultProxy({ host: '127.0.0.1', port: await freePort() });
    onTestFinished(() => silent.close());
    silent.blackHole();
    const ports = { silentPort: silent.port, closedPort: await freePort() };
    const expected = await PROGRAMS[name]((config) => open(config, stock), ports);
    expect(await PROGRAMS[name]((config) => open(config), ports)).toEqual(expected);
  });
});

it('stands in for the module', () => {
  expect(Object.keys(ours)).toEqual(expect.arrayContaining(Object.keys(stock)));
  expect([named.Pool, named.Client, named.types]).toEqual([ours.Pool, stock.Client, stock.types]);
  expect(open()).toBeInstanceOf(stock.Pool);
  expect(() => open({ Promise: class extends Promise {} })).toThrow(/not supported/);
  expect(() => open({ poolOptions: { maks: 1 } })).toThrow(/maks/);
});

it('shows no password', async () => {
  const pool = open();
  const client = await pool.connect();
  expect(inspect([pool, client], { depth: 9 })).not.toContain(new URL(url).password);
  client.release();
});

it('keeps set-up across resets, without firing the hooks or their writes again', async () => {
  await adminQuery(url, 'create table logins (n int)');
  const onConnect = vi.fn((client) => client.query("set app.a = 'hook'"));
  const pool = open({ max: 1, onConnect });
  pool.on('connect', (client) => {
    client.query("set app.b = 'listener'", () =>
      client.query("select set_config('app.c', $1, false)", ['chained']),
    );
    client.query('create temp table scratch (n int)', () => client.query('insert into logins values (1)'));
  });
  for (let run = 0; run < 3; run++) {
    const text =
      "select current_setting('app.a') || current_setting('app.b') || current_setting('app.c'), set_config('app.a', 'x', false)";
    const client = await pool.connect();
    expect(await value(client, text)).toBe('hooklistenerchained');
    client.release();
  }
  expect(await value(pool, 'select count(*)::int from logins')).toBe(1);
  expect([onConnect.mock.calls.length, pool.corePool.stats().created]).toEqual([1, 1]);
});

it('warns once when a reset undoes all that a borrower did, and refuses a lone BEGIN', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => undefined);
  onTestFinished(() => warn.mockRestore());
  const pool = open({ max: 1 });
  for (let run = 0; run < 2; run++) {
    const client = await pool.connect();
    await client.query('set search_path = nowhere');
    client.release();
  }
  await expect(pool.query('begin')).rejects.toMatchObject({ code: 'POOL_SESSION_STATEMENT' });
  expect(await value(pool, 'select count(*)::int from things')).toBe(2);
  expect(warn.mock.calls.map(([message]) => message)).toEqual([
    expect.stringContaining("pool.on('connect')"),
  ]);
});

it("runs callbacks in their caller's context, and ignores a stale release", async () => {
  const storage = new AsyncLocalStorage();
  const pool = open({ max: 1 });
  const stale = await pool.connect();
  stale.release();
  const run = (id) =>
    new Promise((resolve) =>
      storage.run(id, () =>
        pool.connect((_, client, release) => {
          stale.release(true);
          client.query({ text: 'select 1', name: id % 2 ? 'named' : undefined }, () => {
            release();
            pool.query('select 1', () => resolve(storage.getStore()));
          });
        }),
      ),
    );
  expect(await Promise.all([1, 2, 3, 4].map(run))).toEqual([1, 2, 3, 4]);
  expect(pool.corePool.stats().created).toBe(1);
});

it('waits out an outage when our own acquireTimeoutMs is set', async () => {
  const { hostname, port } = new URL(url);
  const proxy = await startFaultProxy({ host: hostname, port: Number(port) });
  onTestFinished(() => proxy.close());
  proxy.refuse();
  const answer = value(
    open({ connectionString: at(proxy.port), poolOptions: { acquireTimeoutMs: 20_000 } }),
    'select 1',
  );
  await expect.poll(() => proxy.attempts).toBeGreaterThan(2);
  proxy.restore();
  expect(await answer).toBe(1);
});
