import { startFaultProxy } from '@pool/conformance';
import { adminQuery, freePort, startPostgres } from '@pool/testbed';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { mergeConfig } from '../src/config.js';
import { logIn } from '../src/login.js';

let primary, standby;
beforeAll(async () => {
  primary = await startPostgres({ tls: true });
  standby = await primary.startReplica();
});
afterAll(() => Promise.all([primary.stop(), standby.stop()]));

const urlOf = (servers, query = '') =>
  `postgres://postgres:${new URL(primary.url).password}@${servers.map(({ port }) => `127.0.0.1:${port}`).join()}/postgres?${query}`;

async function open(connectionString, options = {}, signal = new AbortController().signal) {
  const context = { poolName: 'shop', pooler: 'auto', sessionReset: 'auto' };
  const client = await logIn(mergeConfig({ connectionString, ...options }), signal, context, () => undefined);
  onTestFinished(() => client.end());
  return client;
}
const show = async (opening, name) => (await (await opening).query(`show ${name}`)).rows[0][name];

test.each([
  ['', 'shop'],
  ['application_name=mine', 'mine'],
  ['fallback_application_name=mine', 'mine'],
  ['options=-c%20application_name%3Dmine', 'mine'],
])('with "%s" the application name is %s', async (query, name) => {
  expect(await show(open(urlOf([primary], query)), 'application_name')).toBe(name);
});

describe('a subclass of Client', () => {
  test('may take only a callback, or only return a promise', async () => {
    class Failing extends pg.Client {
      connect(done) {
        setImmediate(done, new Error('no token'));
      }
    }
    class Promising extends pg.Client {
      async connect() {
        await super.connect();
        await this.query("set application_name = 'set up'");
      }
    }
    await expect(open(primary.url, { Client: Failing })).rejects.toThrow('no token');
    expect(await show(open(primary.url, { Client: Promising }), 'application_name')).toBe('set up');
  });

  test('leaves no session if it starts to connect after an abort', async () => {
    await using proxy = await startFaultProxy(primary);
    let outcome;
    class Late extends pg.Client {
      connect() {
        outcome = sleep(20).then(() => super.connect());
      }
    }
    const controller = new AbortController();
    const opening = open(urlOf([proxy]), { Client: Late }, controller.signal);
    controller.abort(new Error('too late'));
    await expect(opening).rejects.toThrow('too late');
    await expect(outcome).rejects.toThrow();
    expect(proxy.bytesToServer).toBe(0);
  });
});

test("only the signal ends a silent login, not pg's own timer, and the socket goes", async () => {
  await using proxy = await startFaultProxy(primary);
  proxy.blackHole();
  await expect(
    open(urlOf([proxy]), { connectionTimeoutMillis: 1 }, AbortSignal.timeout(200)),
  ).rejects.toMatchObject({
    name: 'TimeoutError',
  });
  proxy.restore();
  await expect.poll(() => proxy.open).toBe(0);
});

describe('a list of hosts', () => {
  test.each([
    ['any', 'standby', 'standby'],
    ['read-write', 'standby', 'primary'],
    ['primary', 'standby', 'primary'],
    ['read-only', 'primary', 'standby'],
    ['standby', 'primary', 'standby'],
    ['prefer-standby', 'primary', 'standby'],
  ])('target_session_attrs=%s with the %s first gives the %s', async (wanted, first, expected) => {
    const servers = first === 'primary' ? [primary, standby] : [standby, primary];
    const client = await open(
      urlOf([{ port: await freePort() }, ...servers], `target_session_attrs=${wanted}`),
    );
    expect(client.port).toBe({ primary, standby }[expected].port);
  });

  test('prefer-standby settles for a primary, and read-write does not for a standby', async () => {
    const down = { port: await freePort() };
    for (const servers of [[primary], [primary, down]])
      expect((await open(urlOf(servers, 'target_session_attrs=prefer-standby'))).port).toBe(primary.port);
    await expect(open(urlOf([standby], 'target_session_attrs=read-write'))).rejects.toThrow(/read-write/);
    await expect(open(urlOf([standby, down], 'target_session_attrs=read-write'))).rejects.toThrow(
      /read-write.*ECONNREFUSED/,
    );
  });

  test('a silent host is passed over, and the next login does not wait for it', async () => {
    await using silent = await startFaultProxy(primary);
    silent.blackHole();
    for (let login = 0; login < 2; login++)
      expect((await open(urlOf([silent, standby], 'connect_timeout=1'))).port).toBe(standby.port);
    expect(silent.attempts).toBe(1);
  });

  test('hosts that are only slow are still reached', async () => {
    await using slow = await startFaultProxy(primary);
    slow.delay(60);
    expect((await open(urlOf([slow, { port: await freePort() }], 'connect_timeout=0.05'))).port).toBe(
      slow.port,
    );
  });

  test('a refused password ends the search', async () => {
    await using second = await startFaultProxy(primary);
    await expect(open(urlOf([primary, second], 'password=wrong'))).rejects.toMatchObject({ code: '28P01' });
    expect(second.attempts).toBe(0);
  });
});

describe('rules for the login', () => {
  const canBind = 'enableChannelBinding' in new pg.Client();
  const request = (code, rest = '') =>
    Buffer.concat([Buffer.from([0x52, 0, 0, 0, 8 + rest.length, 0, 0, 0, code]), Buffer.from(rest)]);
  const WELCOME = Buffer.concat([request(0), Buffer.from('Z\0\0\0\x05I')]);
  const ASKS = {
    password: request(3),
    md5: request(5, 'salt'),
    scram: request(10, 'SCRAM-SHA-256\0\0'),
    nothing: WELCOME,
  };

  /** Answers the start-up message with `reply`, and gives what the client sends after that. */
  async function mockServer(reply) {
    const sent = [];
    const server = createServer((socket) => {
      socket.on('error', () => undefined).on('close', () => server.close());
      socket.once('data', () =>
        socket.on('data', (chunk) => (sent.push(chunk), socket.destroy())).write(reply),
      );
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return {
      port: server.address().port,
      sent: once(server, 'close').then(() => Buffer.concat(sent).toString()),
    };
  }

  test.each([
    ...(canBind ? Object.keys(ASKS) : []).map((asked) => ['channel_binding=require&sslmode=disable', asked]),
    ['require_auth=scram-sha-256', 'password'],
    ['require_auth=scram-sha-256', 'md5'],
    ['require_auth=scram-sha-256', 'nothing'],
    ['require_auth=!password,!md5', 'password'],
    ['require_auth=none', 'scram'],
  ])('%s sends nothing to a server that asks for %s', async (query, asked) => {
    const server = await mockServer(ASKS[asked]);
    await expect(open(urlOf([server], query))).rejects.toMatchObject({
      code: 'POOL_INVALID_OPTION',
      message: expect.stringContaining(query.split('=')[0]),
    });
    expect(await server.sent).toBe('');
  });

  test('without a rule, that server does get the password', async () => {
    const server = await mockServer(ASKS.password);
    await expect(open(urlOf([server]))).rejects.toThrow(/terminated/);
    expect(await server.sent).toContain(new URL(primary.url).password);
  });

  test('a server that breaks off SCRAM has proved nothing', async () => {
    const server = await mockServer(Buffer.concat([ASKS.scram, WELCOME]));
    await expect(open(urlOf([server], 'require_auth=scram-sha-256'))).rejects.toThrow(/did not complete/);
  });

  test('a real server passes both rules', async () => {
    const query = `channel_binding=require&require_auth=scram-sha-256&sslrootcert=${primary.caFile}`;
    const opening = open(urlOf([primary], query).replace('127.0.0.1', 'localhost'));
    if (!canBind) return expect(opening).rejects.toThrow(/needs pg 8.14/);
    const { processID } = await opening;
    expect(await adminQuery(primary.url, `select ssl from pg_stat_ssl where pid = ${processID}`)).toEqual([
      { ssl: true },
    ]);
  });

  test('sslrootcert=system refuses a certificate from a private authority', async () => {
    const url = urlOf([primary], 'sslrootcert=system&uselibpqcompat=true&sslmode=require');
    await expect(open(url, { ssl: { rejectUnauthorized: false } })).rejects.toThrow(/certificate/);
  });
});
