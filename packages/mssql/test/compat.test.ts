import { AsyncLocalStorage } from 'node:async_hooks';
import { inspect } from 'node:util';
import { createBudget } from '@pool/core';
import compat, * as named from '@pool/mssql/compat';
import stock from 'mssql';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { resolveConfig } from '../src/config.js';
import { major, ownServer, scalar, table, TENANT, url } from './fixtures.js';

function create(sql, extra = {}, target = url) {
  const pool = new sql.ConnectionPool({ ...resolveConfig(target), pool: { max: 1 }, ...extra });
  onTestFinished(() => pool.close().then(() => undefined));
  return pool;
}

const failure = (promise) =>
  promise.then(
    () => 'no error',
    ({ name, code, number, message }) => ({ name, code, number, message }),
  );
const flags = ({ connected, connecting, healthy }) => ({ connected, connecting, healthy });

/** Each gives what a program could observe. */
const SCENARIOS = {
  async results(sql) {
    const pool = await create(sql).connect();
    const inRows = Object.assign(pool.request(), { arrayRowMode: true });
    return [
      await pool.query`select ${1} as a, ${'é'} as b, ${null} as c; select ${true} as d`,
      await pool.batch`select ${'x'} as a`,
      await pool.request().input('n', sql.Int, 2).output('m', sql.Int).query('set @m = @n * 2'),
      await inRows.query('select 1 as a, 2 as a'),
      await new Promise((resolve) => pool.query('select 3 as a', (...outcome) => resolve(outcome))),
      await failure(pool.query('select * from no_such_table')),
      await failure(pool.request().input('n', sql.Int, 'text').query('select @n')),
      await failure((await create(sql, { requestTimeout: 1000 }).connect()).query("waitfor delay '00:01'")),
      pool.request() instanceof sql.Request,
      pool instanceof stock.ConnectionPool,
    ];
  },

  async lifeCycle(sql) {
    const pool = create(sql);
    const seen = [
      flags(pool),
      pool.size,
      await failure(pool.query('select 1')),
      await failure(pool.acquire()),
    ];
    const connecting = pool.connect();
    seen.push(flags(pool), await failure(pool.close()), (await connecting) === pool, flags(pool));
    const transaction = await pool.transaction().begin();
    const closing = pool.close();
    seen.push(flags(pool), await failure(pool.connect()), await failure(pool.query('select 1')));
    await transaction.commit();
    seen.push((await closing) === pool, pool.size);
    await new Promise((resolve) => seen.push(pool.connect(resolve) === pool));
    return [...seen, await scalar(pool, 'select 1')];
  },

  async counters(sql) {
    const pool = await create(sql).connect();
    const read = () => [pool.size, pool.available, pool.borrowed, pool.pending, pool.pool.numUsed()];
    const transaction = await pool.transaction().begin();
    const queued = pool.query('select 1');
    await vi.waitFor(() => expect(pool.pending).toBe(1));
    const during = read();
    await transaction.rollback();
    await queued;
    return [during, read()];
  },

  async transactions(sql) {
    const pool = await create(sql).connect();
    const name = await table(pool);
    const seen = [];
    for (const [id, end] of ['commit', 'rollback', 'abort'].entries()) {
      const transaction = new sql.Transaction(pool).on('rollback', (aborted) => seen.push(aborted));
      await transaction.begin();
      await new sql.Request(transaction).query(`insert into ${name} (id) values (${id})`);
      if (end === 'abort')
        seen.push(await failure(transaction.request().query("set xact_abort on; throw 50001, 'stop', 1")));
      seen.push(await failure(end === 'rollback' ? transaction.rollback() : transaction.commit()));
    }
    return [seen, await pool.query(`select id from ${name}`), pool.size];
  },

  async streamsAndBulk(sql) {
    const pool = await create(sql).connect();
    const name = await table(pool);
    const rows = new sql.Table(name);
    rows.columns.add('id', sql.Int, { nullable: false });
    for (let id = 0; id < 50; id++) rows.rows.add(id);
    const loaded = await pool.request().bulk(rows);
    const request = pool.request();
    const stream = request.toReadableStream();
    const messages = [];
    request.on('info', ({ message }) => messages.push(message));
    request.query(`raiserror('note', 1, 1); select id from ${name} order by id`);
    const prepared = new sql.PreparedStatement(pool).input('n', sql.Int);
    const streamed = await stream.toArray();
    await prepared.prepare('select @n as n');
    const executed = await prepared.execute({ n: 4 });
    await prepared.unprepare();
    return [loaded, streamed, messages, executed];
  },

  async refusedLogin(sql) {
    const pool = create(sql, { password: 'not-the-password' });
    const { name, code, message } = await failure(pool.connect());
    const refused = flags(pool);
    pool.config.password = resolveConfig(url).password;
    return [name, code, message, refused, await scalar(await pool.connect(), 'select 1')];
  },

  async outage(sql) {
    const server = await ownServer();
    const pool = await create(sql, {}, server.url).connect();
    const events = [];
    pool.on('error', ({ code }) => events.push(code));
    await pool.query('select 1');
    await server.halt();
    const { name, code } = await vi.waitFor(async () => {
      const error = await failure(pool.query('select 1'));
      expect(error.message).toMatch(/^Failed to connect/);
      return error;
    }, 10_000);
    const seen = [name, code, events.at(-1), pool.healthy];
    await server.start();
    await vi.waitFor(() => pool.query('select 1'), 10_000);
    return [...seen, pool.healthy];
  },

  async globalPool(sql) {
    const seen = [
      await failure(sql.query('select 1')),
      (await failure(sql.connect(resolveConfig({ connectionString: url, password: 'no' })))).code,
    ];
    const pool = await sql.connect(resolveConfig(url));
    seen.push(
      (await sql.connect(resolveConfig(url))) === pool,
      await sql.query`select ${1} as n`,
      await sql.batch('select 2 as n'),
    );
    const transaction = await new sql.Transaction().begin();
    const prepared = await new sql.PreparedStatement().prepare('select 1');
    seen.push(pool.borrowed, await new sql.Request().query('select 3 as n'));
    await Promise.all([transaction.commit(), prepared.unprepare()]);
    await sql.close();
    return [...seen, pool.connected, await failure(new sql.Request().query('select 1'))];
  },
};

describe('behaves as the stock pool does', () => {
  // Before version 12, the stock pool's counters throw while it is closed.
  test.each(Object.keys(SCENARIOS).filter((name) => major >= 12 || name !== 'lifeCycle'))(
    '%s',
    async (name) => {
      expect(await SCENARIOS[name](compat)).toEqual(await SCENARIOS[name](stock));
    },
  );
});

test("has all of mssql's exports, by name and by default", () => {
  const missing = (module) => Object.keys(stock).filter((key) => module[key] === undefined);
  expect([missing(named), missing(compat)]).toEqual([[], []]);
  expect(Object.keys(stock).filter((key) => named[key] !== compat[key])).toEqual([]);
  expect(compat.ConnectionPool).not.toBe(stock.ConnectionPool);
});

test("a parentless request never falls back to mssql's own global pool", async () => {
  await stock.connect(resolveConfig(url));
  onTestFinished(() => stock.close().then(() => undefined));
  await expect(compat.query('select 1')).rejects.toMatchObject({ code: 'ENOCONN' });
});

test('a query costs one round trip where the stock pool makes two', async () => {
  const server = await ownServer();
  const counts = [];
  for (const sql of [compat, stock]) {
    const pool = await create(sql, { poolOptions: { aliveBypassWindowMs: Infinity } }, server.url).connect();
    await pool.query('select 1');
    const before = server.requestCount();
    for (let n = 0; n < 10; n++) await pool.query`select ${n}`;
    counts.push(server.requestCount() - before);
  }
  expect(counts).toEqual([10, 20]);
});

test("resets the session and keeps onConnect's set-up", async () => {
  const onConnect = ({ connection }) => connection.batch('set lock_timeout 55');
  const pool = await create(compat, { poolOptions: { onConnect } }).connect();
  await pool.batch('set lock_timeout 77; select 1');
  expect(await scalar(pool, 'select @@lock_timeout')).toBe(55);
});

test('a request that leaves a transaction open is rolled back and fails', async () => {
  const pool = await create(compat).connect();
  await expect(pool.batch('begin transaction')).rejects.toMatchObject({ code: 'POOL_SESSION_STATEMENT' });
  expect(await scalar(pool, 'select @@trancount')).toBe(0);
});

test('a transaction that the server aborts costs no connection', async () => {
  const pool = await create(compat).connect();
  const transaction = await pool.transaction().begin(compat.ISOLATION_LEVEL.SERIALIZABLE);
  await expect(transaction.request().batch("set xact_abort on; throw 50001, 'stop', 1")).rejects.toThrow(
    'stop',
  );
  await pool.query('select 1');
  expect(pool.corePool.stats().evicted).toBe(0);
});

test("maps tarn's options, and times out with its words", async () => {
  const pool = await create(compat, { pool: { max: 1, acquireTimeoutMillis: 50 } }).connect();
  const transaction = await vi.waitFor(() => pool.transaction().begin(), 10_000);
  await expect(pool.query('select 1')).rejects.toThrow(
    /^Failed to acquire a connection from the pool.*exhausted/,
  );
  await transaction.rollback();
});

test("callbacks run in their caller's async context", async () => {
  const pool = await create(compat).connect();
  const storage = new AsyncLocalStorage();
  const ask = (id) =>
    new Promise((resolve) =>
      storage.run(id, () => pool.query('select 1', () => resolve(storage.getStore()))),
    );
  expect(await Promise.all([1, 2, 3].map(ask))).toEqual([1, 2, 3]);
});

test('fails loudly on what needs tarn, and shows no password', async () => {
  expect(() => create(compat, { pool: { validate: () => true } })).toThrow(/pool\.validate/);
  expect(() => create(compat, { poolOptions: { maxx: 1 } })).toThrow(/maxx/);
  const pool = await new compat.ConnectionPool(url).connect();
  expect(() => pool.pool.on('acquireRequest', () => undefined)).toThrow(/corePool/);
  expect(inspect([pool, pool.request()], { depth: 20 })).not.toContain(resolveConfig(url).password);
  await pool.close();
});

test('procedures take no more round trips than on the stock pool, and transactions fewer', async () => {
  const server = await ownServer();
  const counts = [];
  for (const sql of [compat, stock]) {
    const pool = await create(sql, { poolOptions: { aliveBypassWindowMs: Infinity } }, server.url).connect();
    await pool.batch('create or alter procedure echo @n int as select @n as n');
    const call = (parent) => parent.request().input('n', 1).execute('echo');
    const inTransaction = async () => {
      const transaction = await pool.transaction().begin();
      await call(transaction);
      await transaction.commit();
    };
    for (const work of [() => call(pool), inTransaction]) {
      await pool.query('select 1');
      const before = server.requestCount();
      await Promise.all(Array.from({ length: 10 }, work));
      await pool.query('select 1');
      counts.push(server.requestCount() - before);
    }
  }
  expect(counts).toEqual([21, 32, 22, 42]);
});

test('a lone request that needs a kept session is refused, unless resets are off', async () => {
  const pool = await create(compat).connect();
  const lock = pool
    .request()
    .input('Resource', 'job')
    .input('LockMode', 'Exclusive')
    .input('LockOwner', 'Session');
  for (const attempt of [
    () => pool.batch('set lock_timeout 77'),
    () => pool.query('select @@identity'),
    () => lock.execute('sp_getapplock'),
  ]) {
    const refusal = {
      code: 'POOL_SESSION_STATEMENT',
      message: expect.stringContaining('pool.transaction()'),
    };
    await expect(attempt()).rejects.toMatchObject(refusal);
  }
  const kept = await create(compat, { poolOptions: { sessionReset: 'never' } }).connect();
  await kept.batch('set lock_timeout 77');
  expect(await scalar(kept, 'select @@lock_timeout')).toBe(77);
});

test('a bulk load may create its table', async () => {
  const pool = await create(compat, {}, (await ownServer()).url).connect();
  const rows = Object.assign(new compat.Table('loaded'), { create: true });
  rows.columns.add('id', compat.Int, { nullable: false });
  rows.rows.add(1);
  expect(await pool.request().bulk(rows)).toEqual({ rowsAffected: 1 });
});

test("settings follow each caller's async context", async () => {
  const storage = new AsyncLocalStorage();
  const poolOptions = { settings: () => ({ tenant: storage.getStore() }) };
  const pool = await create(compat, { poolOptions }).connect();
  const inTransaction = async () => {
    const transaction = await pool.transaction().begin();
    return scalar(transaction.request(), TENANT).finally(() => transaction.commit());
  };
  const read = () => scalar(pool, TENANT);
  const seen = [storage.run('a', read), storage.run('b', inTransaction), read(), storage.run('c', read)];
  expect(await Promise.all(seen)).toEqual(['a', 'b', null, 'c']);
});

test('the query event has every request, and none of its values', async () => {
  const pool = await create(compat, {}, (await ownServer()).url).connect();
  await pool.batch('create procedure two as select value from generate_series(1, 2)');
  const events = [];
  pool.corePool.on('query', (event) => events.push(event));
  await pool.query`select ${'secret'} as a`;
  await pool.batch`select ${"secret;'"} as a, ${424242} as b`;
  await pool.request().execute('two');
  await failure(pool.query('select 1 / 0'));
  expect(events.map(({ rowCount, error }) => error?.number ?? rowCount > 0)).toEqual([
    true,
    true,
    true,
    8134,
  ]);
  expect(events[2]).toMatchObject({ text: 'exec two', rowCount: 2 });
  expect(inspect(events)).not.toMatch(/secret|424242/);
});

test('queryTimeoutMs cancels a request, but not a stream', async () => {
  const pool = await create(compat, { poolOptions: { queryTimeoutMs: 200 } }).connect();
  await expect(pool.query("waitfor delay '00:01'")).rejects.toMatchObject({ code: 'POOL_QUERY_TIMEOUT' });
  pool.corePool.configure({ queryTimeoutMs: Infinity });
  const transaction = await pool.transaction().begin();
  pool.corePool.configure({ queryTimeoutMs: 50 });
  const request = transaction.request();
  const stream = request.toReadableStream();
  request.query("waitfor delay '00:00:00.300'; select 1 as n");
  expect(await stream.toArray()).toEqual([{ n: 1 }]);
  pool.corePool.configure({ queryTimeoutMs: Infinity });
  await transaction.commit();
  expect(pool.corePool.stats().evicted).toBe(0);
});

test('in an ambient transaction, requests join it and a Transaction is a savepoint', async () => {
  const pool = await create(compat).connect();
  const name = await table(pool);
  const ids = async () => (await pool.query(`select id from ${name}`)).recordset.map(({ id }) => id);
  await pool.corePool.transaction(
    async () => {
      await pool.query(`insert into ${name} (id) values (0)`);
      for (const [at, end] of ['commit', 'rollback'].entries()) {
        const transaction = await pool.transaction().begin(compat.ISOLATION_LEVEL.SERIALIZABLE);
        await transaction.request().query(`insert into ${name} (id) values (${at + 1})`);
        await transaction[end]();
      }
      expect(await ids()).toEqual([0, 1]);
    },
    { ambient: true, rollback: true },
  );
  expect(await ids()).toEqual([]);

  const stricter = () => pool.transaction().begin(compat.ISOLATION_LEVEL.SERIALIZABLE);
  await expect(pool.corePool.transaction(stricter, { ambient: true })).rejects.toThrow(/outermost/);
});

test.each([compat, stock])(
  'assigning to the most connections takes effect, as on the stock pool (%#)',
  async (sql) => {
    const pool = create(sql);
    pool.config.pool.max = 2;
    await pool.connect();
    const held = [await pool.transaction().begin(), await pool.transaction().begin()];
    pool.pool.max = 3;
    held.push(await pool.transaction().begin());
    expect([pool.pool.max, pool.borrowed]).toEqual([3, 3]);
    await Promise.all(held.map((transaction) => transaction.rollback()));
  },
);

test('takes a budget in poolOptions', async () => {
  const budget = createBudget({ max: 1 });
  await create(compat, { poolOptions: { budget } }).connect();
  expect(budget.stats().used).toBe(1);
});

describe('connection strings', () => {
  const parse = (text) => compat.ConnectionPool.parseConnectionString(text);

  test.each([
    'Server=db,1444;Database=shop;User Id=ann;Password={p;w};Encrypt=true',
    'Server=db\\main,1444;Failover Partner=other;Column Encryption Setting=Disabled;Made Up=1',
    'Server=one;Server=two;Password=a;Password=b',
    'Server=db;Integrated Security=SSPI;User Id=ann;Password=p;Client Id=unused',
    'Server=db;Encrypt=required;ConnectRetryInterval=3;Transaction Binding=Implicit Unbind',
    'Server=(local);Request Timeout=500;Max Pool Size=3;Encrypt=false;Trust Server Certificate=yes',
  ])('reads %s as mssql does', (text) => {
    const { config } = new compat.ConnectionPool(text);
    expect(config).toEqual(new stock.ConnectionPool(text).config);
    expect(() => resolveConfig(config)).not.toThrow();
  });

  test('honours what mssql would pass over', () => {
    const text = 'Server=db;Encrypt=Strict;HostNameInCertificate=other;Application Name=shop';
    expect(parse(text).options).toMatchObject({ encrypt: 'strict', serverName: 'other', appName: 'shop' });
    expect(parse('Server=db;Authentication=Active Directory Default').authentication_type).toMatch(/^azure/);
    expect(parse('mssql://ann:p@db/shop')).toMatchObject({ server: 'db', database: 'shop' });
  });

  test.each([
    'TrustServerCertificate=flase',
    'Encrypt=false;sslmode=require',
    'TrustServerCertificate=true;sslmode=verify-full',
    'ServerCertificate=/pinned.pem',
  ])('refuses %s, where TLS would be weaker than asked', (settings) => {
    expect(() => parse(`Server=db;${settings}`)).toThrow(/trustServerCertificate/);
  });
});
