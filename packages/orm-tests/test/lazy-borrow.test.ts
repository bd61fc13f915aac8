import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { inspect } from 'node:util';
import { adminQuery, sharedDatabase } from '@pool/testbed';
import Cursor from 'pg-cursor';
import { beforeEach, describe, expect, it } from 'vitest';
import { DROP_INS } from './drop-ins.js';
import { eventually, forbidWarnings } from './watch.js';

forbidWarnings();

const READ = 'select id from item order by id';

/** A pool is lazy only while it has a connection. */
async function openWarm({ kind, open, rows }, options = {}) {
  const url = await sharedDatabase(kind);
  const pool = open(url, { lazyBorrow: true, ...options });
  await rows(pool, 'create table item (id int primary key, doc text)');
  return { url, pool, active: () => pool.corePool.stats().active };
}

describe.each(DROP_INS)('a lazy client on $kind', (dropIn) => {
  const { borrow, rows, idOf, idSql, tenantSql, tenantName } = dropIn;

  it('holds no connection for plain reads, and keeps one from its first other statement', async () => {
    const { pool, active } = await openWarm(dropIn);
    const [client, other] = [await borrow(pool), await borrow(pool)];
    expect([await rows(client, READ), await rows(other, READ), active()]).toEqual([[], [], 0]);
    await rows(client, 'begin');
    await rows(client, 'insert into item (id) values (1)');
    expect([await rows(client, READ), active()]).toEqual([[{ id: 1 }], 1]);
    client.release();
    expect(await rows(other, READ)).toEqual([]);
    other.release();
    for (const released of [client, other])
      await expect(rows(released, READ)).rejects.toMatchObject({ code: 'POOL_LEASE_RELEASED' });
  });

  it('keeps statements in order when none is awaited, and answers them after its release', async () => {
    const { pool, active } = await openWarm(dropIn, { max: 3 });
    const client = await borrow(pool);
    const texts = [READ, 'insert into item (id) values (1)', READ, 'delete from item', READ];
    const answers = texts.map((text) => rows(client, text));
    client.release();
    expect((await Promise.all(answers)).filter((_, at) => texts[at] === READ)).toEqual([[], [{ id: 1 }], []]);
    await eventually(() => expect(active()).toBe(0));
  });

  it('sends values as they were at the call', async () => {
    const { pool } = await openWarm(dropIn);
    const client = await borrow(pool);
    const values = ['before'];
    const answers = [
      rows(client, 'select ? as doc', values),
      rows(client, 'insert into item values (1, ?)', values),
    ];
    values[0] = 'after';
    await Promise.all(answers);
    expect([await answers[0], await rows(client, 'select doc from item')]).toEqual(
      Array(2).fill([{ doc: 'before' }]),
    );
    client.release();
  });

  it('runs nothing more once a statement has failed for want of a connection', async () => {
    const { pool } = await openWarm(dropIn);
    pool.corePool.configure({ acquireTimeoutMs: 100 });
    const held = await pool.corePool.acquire();
    const client = await borrow(pool);
    await expect(rows(client, 'begin')).rejects.toMatchObject({ code: 'POOL_ACQUIRE_TIMEOUT' });
    held.release();
    await expect(rows(client, 'insert into item (id) values (1)')).rejects.toMatchObject({
      code: 'POOL_ACQUIRE_TIMEOUT',
    });
    client.release();
    pool.corePool.configure({ acquireTimeoutMs: Infinity });
    expect(await rows(pool, READ)).toEqual([]);
  });

  it('drops waiting statements when it is discarded, at the cost of no connection', async () => {
    const { pool } = await openWarm(dropIn);
    const held = await pool.corePool.acquire();
    const client = await borrow(pool);
    const insert = rows(client, 'insert into item (id) values (1)');
    dropIn.discard(client);
    await expect(insert).rejects.toMatchObject({ code: 'POOL_LEASE_RELEASED' });
    held.release();
    expect([await rows(pool, READ), pool.corePool.stats().evicted]).toEqual([[], 0]);
  });

  it('has the settings and the transaction of the place where it was borrowed', async () => {
    const request = new AsyncLocalStorage();
    const { url, pool } = await openWarm(dropIn, {
      max: 2,
      settings: () => ({ [tenantName]: request.getStore()?.tenant }),
    });
    const store = { tenant: 'a' };
    const client = await request.run(store, () => borrow(pool));
    store.tenant = 'b';
    const elsewhere = async () => {
      expect(await rows(client, tenantSql)).toEqual([{ tenant: 'a' }]);
      await rows(client, 'insert into item (id) values (1)');
      expect(await rows(client, tenantSql)).toEqual([{ tenant: 'a' }]);
      return await borrow(pool);
    };
    const joined = await request.run(store, () =>
      pool.corePool.transaction(elsewhere, { ambient: true, rollback: true }),
    );
    await expect(rows(joined, READ)).rejects.toMatchObject({ code: expect.stringMatching(/^POOL_/) });
    for (const each of [client, joined]) each.release();
    expect(await adminQuery(url, READ)).toEqual([{ id: 1 }]);
  });

  it('has an id from the first statement after somebody asks for it, and hears of its loss', async () => {
    const { url, pool, active } = await openWarm(dropIn);
    const client = await borrow(pool);
    const lost = once(client.connection ?? client, 'error');
    expect(idOf(client)).toBe(null);
    await rows(client, READ);
    expect([active(), await rows(client, idSql)]).toEqual([1, [{ id: idOf(client) }]]);
    await adminQuery(url, dropIn.killSql(idOf(client)));
    expect((await lost)[0]).toBeInstanceOf(Error);
    client.release();
  });

  it('is still served after end() was called, which then returns', async () => {
    const { pool } = await openWarm(dropIn);
    const client = await borrow(pool);
    const ended = pool.end();
    await expect(borrow(pool)).rejects.toThrow(/after calling end|closed/);
    await expect(rows(pool, READ)).rejects.toThrow(/after calling end|closed/);
    expect(await rows(client, READ)).toEqual([]);
    await rows(client, 'insert into item (id) values (1)');
    client.release();
    await ended;
  });

  it('is an ordinary one where the database may be down, or the program watches checkouts', async () => {
    const { url, pool, active } = await openWarm(dropIn);
    const refused = dropIn.open(Object.assign(new URL(url), { password: 'wrong' }).href, {
      lazyBorrow: true,
    });
    await expect(borrow(refused)).rejects.toThrow(/password|denied/);
    const client = await borrow(pool.on('acquire', () => undefined));
    expect(active()).toBe(1);
    client.release();
  });

  it('shows no password', async () => {
    const { url, pool } = await openWarm(dropIn);
    const client = await borrow(pool);
    expect(inspect(client, { depth: 9, showHidden: true })).not.toContain(new URL(url).password);
    client.release();
  });
});

describe('a lazy pg client', () => {
  let pool, client, url;
  beforeEach(async () => {
    ({ pool, url } = await openWarm(DROP_INS[0]));
    client = await pool.connect();
    return () => client.release();
  });

  it('takes a cursor as its first statement', async () => {
    const cursor = client.query(new Cursor('select generate_series(1, 3) as n'));
    expect(await cursor.read(5)).toEqual([{ n: 1 }, { n: 2 }, { n: 3 }]);
  });

  it('hears notices, keeps its own type parser, and knows its database', async () => {
    const heard = once(client, 'notice');
    expect(`/${client.database}`).toBe(new URL(url).pathname);
    client.setTypeParser(23, (text) => `#${text}`);
    expect((await client.query('select 1 as n')).rows).toEqual([{ n: '#1' }]);
    await client.query("do $$ begin raise notice 'hello'; end $$");
    expect((await heard)[0].message).toBe('hello');
  });

  it('serialises an object at the call', async () => {
    const doc = { n: 1 };
    const answer = client.query({ text: 'select $1::jsonb as doc', values: [doc] });
    doc.n = 2;
    expect((await answer).rows).toEqual([{ doc: { n: 1 } }]);
  });

  it('is an ordinary one if a hook has put something on its clients', async () => {
    pool.on('connect', (physical) => (physical.shard = 7));
    pool.corePool.softEvict();
    await pool.query('select 1');
    const next = await pool.connect();
    expect(next.shard).toBe(7);
    next.release();
  });
});

describe('a lazy mysql2 connection', () => {
  let connection;
  beforeEach(async () => {
    connection = await (await openWarm(DROP_INS[1])).pool.getConnection();
    return () => connection.release();
  });

  it.each(['query', 'execute'])('streams a first %s', async (method) => {
    const rows = connection.connection[method]('select 1 as n union select 2').stream({ highWaterMark: 1 });
    expect(await rows.toArray()).toEqual([{ n: 1 }, { n: 2 }]);
  });

  it('takes a change to its config, and formats without a connection', async () => {
    connection.config.namedPlaceholders = true;
    expect([connection.format('select :a', { a: "'" }), connection.escapeId('a')]).toEqual([
      "select '\\''",
      '`a`',
    ]);
    expect((await connection.execute('select :a as a', { a: 'x' }))[0]).toEqual([{ a: 'x' }]);
  });

  it('counts found rows, and refuses to ask about a read that ran elsewhere', async () => {
    await connection.query('select 1 union select 2');
    for (const text of ['select found_rows()', 'show warnings'])
      await expect(connection.query(text)).rejects.toMatchObject({ code: 'POOL_SESSION_STATEMENT' });
    await connection.query('select sql_calc_found_rows * from (select 1 union select 2) t limit 1');
    expect((await connection.query('select found_rows() as n'))[0]).toEqual([{ n: 2 }]);
  });
});
