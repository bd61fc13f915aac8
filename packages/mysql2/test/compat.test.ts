import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { inspect, promisify } from 'node:util';
import ours, * as named from '@pool/mysql2/compat';
import oursPromise, * as namedPromise from '@pool/mysql2/compat/promise';
import { adminQuery, freePort, sharedDatabase } from '@pool/testbed';
import stock from 'mysql2';
import stockPromise from 'mysql2/promise';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { untilBatched } from './support.js';

// Older versions of mysql2 have no `await using`.
stockPromise.PromisePoolConnection.prototype[Symbol.asyncDispose] ??= async function () {
  this.release();
};

let uri;
beforeAll(async () => {
  uri = await sharedDatabase('mysql');
  await adminQuery(
    uri,
    'create table item (id int primary key, f float, b bigint, d decimal(6,2), t datetime, j json)',
  );
  await adminQuery(
    uri,
    `insert into item values (1, 1.1, 9007199254740993, 1.5, '2020-01-02', '{"a":1}'), (2, null, 2, 2, null, null)`,
  );
});

function open(module, options = {}) {
  const pool = module.createPool({ uri, connectionLimit: 1, ...options });
  onTestFinished(async () => {
    // An older stock pool cannot be ended twice.
    if (module !== stock || !pool._closed) await pool.promise().end();
  });
  return pool;
}

const borrow = (pool) => promisify(pool.getConnection).call(pool);
/** The promise wrappers of older versions turn a TypeError into a plain one. */
const nameOf = (name) => (process.env.DRIVERS && name === 'TypeError' ? 'Error' : name);
const outcome = (reply) =>
  reply.then(
    ([rows, fields]) => ({ rows, fields: fields?.map((field) => field?.name) }),
    ({ name, code, errno, message, sql }) => ({ name: nameOf(name), code, errno, message, sql }),
  );

const CALLS = [
  ['select * from item where id = ?', [1]],
  ['select * from item where id in (?)', [[1, 2]]],
  ['select ?? from item', ['id']],
  ['select ? as v', [undefined]],
  ['select ? as v', 5],
  ['select * from absent'],
  ['update item set id = id'],
  ['insert into item (id) values (?)', [1]],
  [{ sql: 'select * from item where id = ?', values: [1], rowsAsArray: true }, [2]],
  [{ sql: 'select id from item', nestTables: true }],
  [{ sql: 'select t from item', typeCast: (field) => field.string() }],
  [{ sql: 'select :a as a', namedPlaceholders: true }, { a: 3 }],
];

const SCENARIOS = {
  ...Object.fromEntries(
    [{}, { dateStrings: true, decimalNumbers: true, supportBigNumbers: true, rowsAsArray: true }].map(
      (options) => [
        `statements with ${JSON.stringify(options)}`,
        async (module) => {
          const pool = open(module, options).promise();
          const all = (on) =>
            Promise.all(
              ['query', 'execute'].flatMap((how) => CALLS.map((call) => outcome(on[how](...call)))),
            );
          const seen = [];
          for (let round = 0; round < 8; round++) seen.push(await all(pool));
          await using connection = await pool.getConnection();
          return [...seen, await all(connection)];
        },
      ],
    ),
  ),
  async 'callbacks, events and streams'(module) {
    const pool = open(module);
    const seen = [
      await promisify(pool.query).call(pool, 'select ?', [1]),
      await promisify(pool.execute).call(pool, 'select 2'),
    ];
    seen.push(await pool.query('select id from item').stream({ highWaterMark: 1 }).toArray());
    seen.push((await once(pool.query('select * from absent'), 'error'))[0].code);
    const connection = await borrow(pool);
    const { threadId } = connection;
    await new Promise((resolve) =>
      connection.query('select 1').on('end', () => resolve(connection.release())),
    );
    const again = await borrow(pool);
    await new Promise((resolve) => again.query('select * from absent', () => resolve(again.release())));
    const [[{ id }]] = await pool.promise().query('select connection_id() as id');
    return [
      seen,
      id === threadId,
      pool.escape("a'b"),
      pool.promise().format('? ??', [1, 'a']),
      pool instanceof stock.Pool,
    ];
  },
  async 'a transaction'(module) {
    await using connection = await open(module).promise().getConnection();
    await connection.beginTransaction();
    await connection.execute('delete from item');
    await connection.rollback();
    return [
      await outcome(connection.query('select id from item')),
      await connection.ping(),
      connection.escape('a'),
    ];
  },
  async 'pool events'(module) {
    const pool = open(module);
    const seen = [];
    for (const name of ['connection', 'acquire', 'release', 'enqueue']) pool.on(name, () => seen.push(name));
    await pool.promise().query('select 1');
    const connection = await borrow(pool);
    const waiting = borrow(pool);
    const before = [...seen];
    connection.release();
    (await waiting).release();
    return before;
  },
  async 'a full queue'(module) {
    const seen = [];
    for (const options of [{ waitForConnections: false }, { queueLimit: 1 }]) {
      const pool = open(module, options).promise();
      const outcomes = await Promise.all([1, 2, 3].map(() => outcome(pool.query('select 1'))));
      // An older stock pool gives these errors no code, and ours has the newer ones on every version.
      const code = options.queueLimit ? 'POOL_ENQUEUELIMIT' : 'POOL_CONNLIMIT';
      if (module === stock) for (const failed of outcomes.filter(({ name }) => name)) failed.code ??= code;
      seen.push(outcomes);
    }
    return seen;
  },
  async 'destroy and end'(module) {
    const pool = open(module).promise();
    const connection = await pool.getConnection();
    connection.destroy();
    const [[{ id }]] = await pool.query('select connection_id() as id');
    await pool.end();
    return [
      id === connection.threadId,
      await outcome(pool.query('select 1')),
      await outcome(pool.getConnection()),
    ];
  },
  async 'a failed connect'(module) {
    const codes = [];
    for (const options of [{ password: 'wrong' }, { port: await freePort() }])
      codes.push((await outcome(open(module, options).promise().query('select 1'))).code);
    return codes;
  },
  async 'a custom format'(module) {
    function queryFormat(text, values) {
      return text.replace(/:(\w+)/g, (_, key) => this.escape(values[key]));
    }
    return await outcome(open(module, { queryFormat }).promise().query('select :a as a', { a: "o'" }));
  },
};

test.each(Object.keys(SCENARIOS))('is like the stock pool in %s', async (name) => {
  expect(await SCENARIOS[name](ours)).toEqual(await SCENARIOS[name](stock));
});

test('stands in for the modules', () => {
  expect(Object.keys(ours).sort()).toEqual(Object.keys(stock).sort());
  expect(Object.keys(oursPromise).sort()).toEqual(Object.keys(stockPromise).sort());
  expect({ ...named }).toEqual({ ...ours, default: ours });
  expect({ ...namedPromise }).toEqual({ ...oursPromise, default: oursPromise });
  expect(ours.createPoolPromise(uri).corePool.stats().max).toBe(10);
  for (const module of [ours, oursPromise]) expect(() => module.createPoolCluster()).toThrow(/not supported/);
  expect(inspect(open(ours).promise(), { depth: 9 })).not.toContain(new URL(uri).password);
});

test.each(['execute', 'query'])('batches %s', async (method) => {
  const pool = open(ours).promise();
  await untilBatched(pool.corePool, async (n) =>
    expect((await pool[method]('select ? as n', [`${n}`]))[0]).toEqual([{ n: `${n}` }]),
  );
});

test("set-up from 'connection' holds after a reset, and nothing else of it happens twice", async () => {
  await adminQuery(uri, 'create table login (id int)');
  const pool = open(ours);
  const onError = vi.fn();
  const listener = vi.fn(async (connection) => {
    connection.on('error', onError);
    connection.query('set @a = ?', [1]);
    connection.query('set nonsense = 1', () => connection.execute('set @b = ?', ['two']));
    await connection.promise().query('insert into login values (1)');
    await connection.promise().query('set @c = 3');
  });
  pool.on('connection', listener);
  for (let round = 0; round < 3; round++) {
    await using connection = await pool.promise().getConnection();
    const [rows] = await connection.query('select @a a, @b b, @c c, count(*) n from login');
    expect(rows).toEqual([{ a: 1, b: 'two', c: 3, n: 1 }]);
    expect(connection.connection.listeners('error')).toContain(onError);
    await connection.query('set @a = 0');
  }
  expect(listener).toHaveBeenCalledOnce();
});

test("changeUser in 'connection' holds after a reset", async () => {
  const pool = open(ours).promise();
  pool.on('connection', (connection) => connection.changeUser({ database: 'mysql' }));
  await pool.query('select @a := 1');
  await using connection = await pool.getConnection();
  expect((await connection.query('select database() as name, @a as a'))[0]).toEqual([
    { name: 'mysql', a: null },
  ]);
  expect(pool.corePool.stats().created).toBe(1);
});

test("an error's stack names its caller", async () => {
  const pool = open(ours, { connectionLimit: 2 }).promise();
  await using connection = await pool.getConnection();
  async function findAbsent(on) {
    await on.query('select * from absent');
  }
  for (const on of [pool, connection])
    expect((await findAbsent(on).catch((error) => error)).stack).toContain('findAbsent');
});

test('a stream that is left early gives no warning', async () => {
  const pool = open(ours);
  const warn = vi.spyOn(process, 'emitWarning');
  onTestFinished(() => warn.mockRestore());
  const connection = await borrow(pool);
  const rows = connection
    .query('select a.id from item a, information_schema.collations b, information_schema.collations c')
    .stream();
  await once(rows, 'readable');
  rows.destroy();
  connection.release();
  await pool.promise().query('select 1');
  expect([pool.corePool.stats().evicted, warn.mock.calls]).toEqual([1, []]);
});

test('a raw value that changes the session is reset', async () => {
  const pool = open(ours).promise();
  await pool.query('select ?', [ours.raw('@raw := 1')]);
  await using connection = await pool.getConnection();
  expect((await connection.query('select @raw as v'))[0]).toEqual([{ v: null }]);
});

test('end() frees the slot, and a stale release frees nothing', async () => {
  const pool = open(ours).promise();
  const stale = await pool.getConnection();
  await stale.end();
  await using current = await pool.getConnection();
  stale.release();
  stale.destroy();
  expect(pool.corePool.stats().active).toBe(1);
  expect(await current.ping()).toBe(true);
});

test("callbacks run in their caller's context", async () => {
  const pool = open(ours);
  const storage = new AsyncLocalStorage();
  const see = (id) =>
    new Promise((resolve) =>
      storage.run(id, () =>
        pool.execute('select 1', () =>
          pool.getConnection((_, connection) =>
            connection.query('select 1', () => {
              connection.release();
              resolve(storage.getStore());
            }),
          ),
        ),
      ),
    );
  expect(await Promise.all([1, 2, 3].map(see))).toEqual([1, 2, 3]);
});

test('after a timeout, the next caller gets its own answer', async () => {
  const pool = open(ours).promise();
  await expect(pool.query({ sql: 'select sleep(1)', timeout: 50 })).rejects.toMatchObject({
    code: 'PROTOCOL_SEQUENCE_TIMEOUT',
  });
  expect((await pool.query('select 1 as one'))[0]).toEqual([{ one: 1 }]);
});
