import { once } from 'node:events';
import { connect } from 'node:net';
import { mssqlDriver } from '@pool/mssql';
import compat from '@pool/mssql/compat';
import { describe, expect, onTestFinished, test } from 'vitest';
import { resolveConfig } from '../src/config.js';
import { connectTo, open, ownServer, scalar, table, watched } from './fixtures.js';

test.each([37396, 40197, 40613, 18456])('error %i costs a session that stays open', async (number) => {
  const { server, pool } = await watched();
  server.breakSessions(number);
  await expect(pool.query('select 1')).rejects.toThrow(String(number));
  expect([await scalar(pool, 'select 1'), pool.stats().evicted]).toEqual([1, 1]);
});

test('a session that fails every statement with an unknown error is probed and replaced', async () => {
  const { server, pool } = await watched({ aliveBypassWindowMs: 100 });
  server.breakSessions(49999);
  await expect.poll(() => scalar(pool, 'select 1'), { interval: 5, timeout: 10_000 }).toBe(1);
});

test.each([41301, 41839])('error %i is a conflict', async (number) => {
  const { server, pool } = await watched();
  server.breakSessions(number);
  const error = await pool.query('select 1').catch((thrown) => thrown);
  expect(mssqlDriver(server.url).errors.classify(error)).toBe('conflict');
});

test('a link that drops under a statement counts as lost', async () => {
  const { server, pool } = await watched();
  const before = server.requestCount();
  const failure = pool.query("waitfor delay '00:01'").catch((error) => error);
  await expect.poll(server.requestCount).toBeGreaterThan(before);
  await server.restart();
  expect(mssqlDriver(server.url).errors.classify(await failure)).toBe('lost');
});

describe('logins', () => {
  /** Lets logins in again once one has been refused. */
  function refuseOnce(server, loginError) {
    server.faults.loginError = loginError;
    return (link) => link.on('errorMessage', () => (server.faults.loginError = undefined));
  }
  const own = (config) => open({}, config);
  const dropIn = async (config) => {
    const pool = await new compat.ConnectionPool(config).connect();
    onTestFinished(() => pool.close().then(() => undefined));
    return pool;
  };

  test.each([own, dropIn])(
    '%o waits out 40613, and 4060 once it has reached the database',
    async (create) => {
      const server = await ownServer();
      let listen = refuseOnce(server, 40613);
      const pool = await create({ ...resolveConfig(server.url), beforeConnect: (link) => listen(link) });
      expect(await scalar(pool, 'select 1')).toBe(1);

      listen = refuseOnce(server, 4060);
      await server.restart();
      await expect.poll(() => (pool.corePool ?? pool).stats().total).toBe(0);
      expect([await scalar(pool, 'select 2'), server.faults.loginError]).toEqual([2, undefined]);
    },
  );

  test.each([own, dropIn])('%o fails at once for a database that it has never reached', async (create) => {
    const server = await ownServer();
    const config = { ...resolveConfig(server.url), beforeConnect: refuseOnce(server, 4060) };
    await expect((async () => scalar(await create(config), 'select 1'))()).rejects.toThrow(
      /Cannot open database/,
    );
  });

  test.each([17809, 10928])('error %i means too many connections', async (number) => {
    const server = await ownServer();
    server.faults.loginError = number;
    const driver = mssqlDriver(server.url);
    expect(driver.errors.classify(await connectTo(driver).catch((error) => error))).toBe(
      'too-many-connections',
    );
  });

  test("takes one statement of the pool's own, which may fail", async () => {
    const server = await ownServer();
    await open({}, server.url).ready();
    // The other is tedious's SET batch.
    expect(server.requestCount()).toBe(2);

    server.faults.refuses = /@@servername|begin try/;
    const pool = open({}, server.url);
    const name = await table(pool);
    await pool.use((lease) => lease.query(`begin transaction; insert into ${name} (id) values (1)`));
    await pool.transaction((tx) => tx.query(`insert into ${name} (id) values (2)`));
    expect((await pool.query(`select id from ${name}`)).rows).toEqual([{ id: 2 }]);
  });

  test('names the session after the pool, unless the config names it', async () => {
    const { url } = await ownServer();
    const names = [url, `${url}&app=shop`].map((target) =>
      scalar(open({ name: 'orders' }, target), 'select app_name()'),
    );
    expect(await Promise.all(names)).toEqual(['orders', 'shop']);
  });
});

describe('a redirect', () => {
  async function redirected(workerOptions, host) {
    const gateway = await ownServer({ tls: true, certificateName: '*.db.example' });
    const worker = await ownServer({ ...workerOptions, password: resolveConfig(gateway.url).password });
    gateway.faults.redirectTo = { host, port: worker.port };
    const options = {
      cryptoCredentialsDetails: { ca: [gateway.ca, worker.ca].filter(Boolean) },
      // The names exist only in the certificates.
      async connector({ port }) {
        const socket = connect(port, '127.0.0.1');
        await once(socket, 'connect');
        return socket;
      },
    };
    return {
      worker,
      pool: open({}, { connectionString: `${gateway.url}&hostNameInCertificate=*.db.example`, options }),
    };
  }

  test('within the domain of a wildcard hostNameInCertificate is followed', async () => {
    const { pool } = await redirected(
      { tls: true, certificateName: '*.worker.db.example' },
      'a.worker.db.example',
    );
    expect(await scalar(pool, 'select 1')).toBe(1);
  });

  test('out of that domain is refused', async () => {
    const { pool } = await redirected({ tls: true, certificateName: '*.other.example' }, 'a.other.example');
    await expect(pool.query('select 1')).rejects.toThrow(/altnames/);
  });

  test('to a server without TLS gets no login', async () => {
    const { pool, worker } = await redirected({}, 'a.worker.db.example');
    await expect(pool.query('select 1')).rejects.toMatchObject({ cause: { code: 'EENCRYPT' } });
    expect(worker.requestCount()).toBe(0);
  });
});

describe('asked whether a silent connection is working', () => {
  async function setUp(context = {}) {
    const server = await ownServer();
    const driver = mssqlDriver(server.url);
    const [silent, other] = [await connectTo(driver, context), await connectTo(driver, context)];
    return { server, driver, silent, other, ask: () => driver.link.isRunning(silent, other) };
  }

  test('the server tells a running statement from an idle or ended session', async () => {
    const { driver, silent, ask } = await setUp();
    expect(await ask()).toBe(false);
    const running = silent.ask("waitfor delay '00:01'").catch(() => undefined);
    await expect.poll(ask).toBe(true);
    const third = await connectTo(driver);
    await third.ask(`kill ${driver.link.serverId(silent)}`);
    await running;
    expect(await ask()).toBe(false);
  });

  test('there is no telling without VIEW SERVER STATE, from another server, or behind a pooler', async () => {
    const { server, driver, silent, ask } = await setUp();
    const elsewhere = await setUp({ pooler: 'session' });
    const fromElsewhere = await driver.link.isRunning(silent, elsewhere.other);
    server.faults.hidesOtherSessions = true;
    expect([await ask(), fromElsewhere, await elsewhere.ask()]).toEqual([undefined, undefined, undefined]);
  });
});
