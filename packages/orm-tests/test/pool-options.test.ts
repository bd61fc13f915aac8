import { AsyncLocalStorage } from 'node:async_hooks';
import { startFaultProxy } from '@pool/conformance';
import { createBudget } from '@pool/core';
import { adminQuery, sharedDatabase } from '@pool/testbed';
import { beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { DROP_INS } from './drop-ins.js';
import { eventually } from './watch.js';

const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

describe.each(DROP_INS)('the drop-in for $kind', (dropIn) => {
  const { kind, open, borrow, rows, sleepSql, tenantSql, tenantName } = dropIn;
  let url;
  beforeAll(async () => {
    url = await sharedDatabase(kind);
    await adminQuery(url, 'create table item (id int primary key)');
  });

  async function relayed() {
    const proxy = await startFaultProxy({ host: '127.0.0.1', port: Number(new URL(url).port) });
    onTestFinished(() => proxy.close());
    return { proxy, url: Object.assign(new URL(url), { port: proxy.port }).href };
  }

  describe.each([false, true])('with an acquire listener: %s', (watched) => {
    const make = (options?) =>
      watched ? open(url, options).on('acquire', () => undefined) : open(url, options);

    it('refuses a query on the pool that needs a session or leaves a transaction open', async () => {
      const pool = make();
      for (const text of [...dropIn.sessionSql, 'begin']) {
        await expect(rows(pool, text)).rejects.toMatchObject({
          code: 'POOL_SESSION_STATEMENT',
          message: expect.stringMatching(/pool\.(connect|getConnection)\(\)/),
        });
      }
    });

    it("keeps the stock behaviour with sessionReset 'never'", async () => {
      const pool = make({ sessionReset: 'never' });
      for (const text of dropIn.sessionSql) await rows(pool, text);
      expect(await rows(pool, tenantSql)).toEqual([{ tenant: 'kept' }]);
    });

    it('bounds queries on the pool and on a client by queryTimeoutMs', async () => {
      const pool = make({ queryTimeoutMs: 300 });
      await expect(rows(pool, sleepSql(20))).rejects.toMatchObject({ code: 'POOL_QUERY_TIMEOUT' });
      const client = await borrow(pool);
      await expect(rows(client, sleepSql(20))).rejects.toMatchObject({ code: 'POOL_QUERY_TIMEOUT' });
      client.release();
      pool.corePool.configure({ queryTimeoutMs: Infinity });
      expect(await rows(pool, 'select 1 as n')).toEqual([{ n: 1 }]);
    });

    it('applies settings and fires one query event for each statement', async () => {
      let tenant = 'a';
      const pool = make({ settings: () => ({ [tenantName]: tenant }) });
      const events = [];
      pool.corePool.on('query', ({ text, rowCount }) => events.push([text, rowCount]));
      expect(await rows(pool, tenantSql)).toEqual([{ tenant: 'a' }]);
      tenant = 'b';
      const client = await borrow(pool);
      expect(await rows(client, tenantSql)).toEqual([{ tenant: 'b' }]);
      client.release();
      expect(events).toEqual([
        [expect.stringMatching(/^select .* as tenant$/), 1],
        [expect.stringMatching(/^select .* as tenant$/), 1],
      ]);
    });

    it('joins an ambient transaction, and refuses work that outlives it', async () => {
      const pool = make();
      let late, goOn;
      const test = async () => {
        await rows(pool, 'insert into item values (1)');
        const client = await borrow(pool);
        for (const text of ['begin', 'insert into item values (2)', 'commit']) await rows(client, text);
        client.release();
        expect(await rows(pool, 'select id from item order by id')).toEqual([{ id: 1 }, { id: 2 }]);
        late = new Promise((resolve) => (goOn = resolve)).then(() =>
          rows(pool, 'insert into item values (3)'),
        );
      };
      await pool.corePool.transaction(test, { ambient: true, rollback: true });
      goOn();
      await expect(late).rejects.toMatchObject({ code: expect.stringMatching(/^POOL_/) });
      expect(await rows(pool, 'select id from item')).toEqual([]);
    });
  });

  it('serves low-priority callers after the others', async () => {
    const job = new AsyncLocalStorage();
    const pool = open(url, { priority: () => job.getStore() });
    const held = await borrow(pool);
    const order = [];
    const calls = [
      job.run('low', () => borrow(pool).then((client) => (order.push('low client'), client.release()))),
      job.run('low', () => rows(pool, sleepSql(0)).then(() => order.push('low query'))),
      borrow(pool).then((client) => (order.push('normal'), client.release())),
    ];
    held.release();
    await Promise.all(calls);
    expect(order).toEqual(['normal', 'low client', 'low query']);
    await expect(job.run('lowest', () => borrow(pool))).rejects.toMatchObject({
      code: 'POOL_INVALID_OPTION',
    });
  });

  it('shares a budget', async () => {
    const budget = createBudget({ max: 1 });
    const pools = [open(url, { budget }), open(url, { budget })];
    for (const pool of pools) await rows(pool, 'select 1');
    expect(pools.map((pool) => pool.corePool.stats().total)).toEqual([0, 1]);
  });

  it("warns once of a session change where poolOptions.pooler says 'transaction'", async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => undefined);
    onTestFinished(() => warn.mockRestore());
    const pool = open(url, { pooler: 'transaction' });
    for (let run = 0; run < 2; run++) {
      const client = await borrow(pool);
      await rows(client, dropIn.sessionSql[1]);
      await rows(client, 'select 1');
      client.release();
    }
    expect(warn.mock.calls.map(([message]) => String(message))).toEqual([expect.stringMatching(/pooler/)]);
  });

  it('takes a size that is assigned to its options', async () => {
    const pool = open(url);
    const first = await borrow(pool);
    const second = borrow(pool);
    dropIn.resize(pool, 2);
    for (const client of [await second, first]) client.release();
    dropIn.resize(pool, 1);
    await eventually(() => expect(pool.corePool.stats()).toMatchObject({ max: 1, total: 1 }));
    expect(() => dropIn.resize(pool, -1)).toThrow(/max|connectionLimit/);
  });

  it('frees the slot of a discarded client at once, and ends', async () => {
    const { proxy, url } = await relayed();
    const pool = open(url);
    const client = await borrow(pool);
    proxy.blackHole();
    const pending = rows(client, 'insert into item values (9)').catch(() => 'failed');
    await new Promise(setImmediate);
    dropIn.discard(client);
    await eventually(() => expect(pool.corePool.stats().total).toBe(0));
    await pool.end();
    expect(await pending).toBe('failed');
  });

  it('does not let a blocked event loop expire a connect', async () => {
    const answer = rows(open(url, {}, 1500), 'select 1 as n');
    await new Promise(setImmediate);
    block(2500);
    expect(await answer).toEqual([{ n: 1 }]);
  });

  it("gives the stock pool's error for a connect that times out", async () => {
    const { proxy, url } = await relayed();
    proxy.blackHole();
    await expect(rows(open(url, {}, 200), 'select 1')).rejects.toThrow(dropIn.timeoutMessage);
  });

  it('fails the callers of a warm pool that has lost the network by its connect timeout', async () => {
    const { proxy, url } = await relayed();
    // A probe would take a minute each, if the connect timeout did not bound them all.
    const pool = open(url, { max: 4, aliveBypassWindowMs: 0, validationTimeoutMs: 60_000 }, 1500);
    for (const client of await Promise.all([1, 2, 3, 4].map(() => borrow(pool)))) client.release();
    await rows(pool, 'select 1');
    proxy.blackHole();
    const outcomes = await Promise.allSettled(Array.from({ length: 8 }, () => rows(pool, 'select 1')));
    expect(outcomes.map(({ status }) => status)).toEqual(Array(8).fill('rejected'));
  });
});
