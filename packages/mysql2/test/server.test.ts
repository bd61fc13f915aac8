import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { adminQuery, mysqlFlavor, startMysql } from '@pool/testbed';
import mysql from 'mysql2';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { first, openPool, withParameters } from './support.js';

let server;
let appUrl;
const admin = (sql) => adminQuery(server.url, sql);

async function setGlobal(name, value) {
  await admin(`set global ${name} = ${value}`);
  onTestFinished(() => admin(`set global ${name} = default`));
}

beforeAll(async () => {
  server = await startMysql({ tls: true });
  await admin("create user app@'%' identified by 'secret'");
  await admin("grant all on test.* to app@'%'");
  await admin('create table item (id int)');
  appUrl = Object.assign(new URL(server.url), { username: 'app', password: 'secret' }).href;
});
afterAll(() => server?.stop());

async function cipher(target) {
  return (await first(openPool(target), "show status like 'Ssl_cipher'")).Value;
}

async function refusal(target) {
  const error = await openPool(target)
    .query('select 1')
    .catch((thrown) => thrown);
  expect(error.code).toBe('POOL_CONNECT_FAILED');
  return error.cause;
}

test('encrypts, and verifies the authority where asked to', async () => {
  const url = (parameters) => withParameters(server.url, parameters);
  const json = JSON.stringify({ ca: readFileSync(server.caFile, 'utf8') });
  expect(await cipher(server.url)).toBe('');
  for (const good of [
    { 'ssl-ca': server.caFile },
    { ssl: json },
    { sslmode: 'require' },
    { sslaccept: 'strict', sslcert: server.caFile },
  ])
    expect(await cipher(url(good))).not.toBe('');
  for (const bad of [{ ssl: true }, { 'ssl-mode': 'REQUIRED', 'ssl-ca': server.otherCaFile }])
    expect((await refusal(url(bad))).message).toMatch(/certificate/);
});

test('verifies an IP address against the certificate', async () => {
  // The certificate names localhost and 127.0.0.1, but not this relay's address.
  const relay = createServer((client) => {
    const upstream = connect(server.port, server.host);
    client.on('error', () => upstream.destroy()).pipe(upstream);
    upstream.on('error', () => client.destroy()).pipe(client);
  }).listen(0, '127.0.0.2');
  onTestFinished(() => void relay.close());
  await once(relay, 'listening');
  const { href } = Object.assign(new URL(server.url), { host: `127.0.0.2:${relay.address().port}` });
  const url = (mode) => withParameters(href, { 'ssl-mode': mode, 'ssl-ca': server.caFile });
  expect((await refusal(url('VERIFY_IDENTITY'))).message).toMatch(/does not match/);
  expect(await cipher(url('VERIFY_CA'))).not.toBe('');
});

test.each(['TLS', 'a Unix socket'])('cancels over %s', async (link) => {
  const pool = openPool(
    withParameters(server.url, link === 'TLS' ? { 'ssl-ca': server.caFile } : { socket: server.socketPath }),
  );
  const before = await first(pool, 'select connection_id() as id');
  await expect(pool.query('select sleep(60)', [], { timeoutMs: 100 })).rejects.toMatchObject({
    code: 'POOL_QUERY_TIMEOUT',
  });
  expect(await first(pool, 'select connection_id() as id')).toEqual(before);
});

// Older versions of mysql2 fetch the key without asking.
const asksForKey = 'allowPublicKeyRetrieval' in new mysql.ConnectionConfig({});

test.runIf(mysqlFlavor() === 'mysql' && asksForKey)(
  'fails at once when it may not fetch the public key',
  async () => {
    await admin("create user fresh@'%' identified by 'secret'");
    const cause = await refusal(`mysql://fresh:secret@${server.host}:${server.port}`);
    expect(cause.code).toBe('PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED');
  },
);

test('retires every connection when the server turns read-only, but not for a read-only transaction', async () => {
  const pool = openPool(appUrl, { max: 3, minIdle: 3 });
  const reasons = [];
  pool.on('evict', ({ reason }) => reasons.push(reason));
  await pool.ready();
  const write = (queryable) => queryable.query('insert into item values (?)', [1]);
  await write(pool);
  await expect(pool.transaction(write, { readOnly: true })).rejects.toMatchObject({ errno: 1792 });
  await vi.waitFor(() => expect(pool.stats().idle).toBe(3), 10_000);
  expect(reasons).toEqual([]);

  await setGlobal('read_only', 1);
  await expect(pool.use((lease) => write(lease.connection))).rejects.toMatchObject({ errno: 1290 });
  await vi.waitFor(() => expect(reasons).toEqual(['read-only', 'read-only', 'read-only']), 10_000);
  await admin('set global read_only = 0');
  expect((await write(pool)).rowCount).toBe(1);
});

test('a reset takes back a role', async () => {
  await admin('create role auditor');
  await admin("grant auditor to app@'%'");
  const pool = openPool(appUrl);
  const read = 'select current_role() as role, connection_id() as id';
  const before = await first(pool, read);
  await pool.use((lease) => lease.query('set role auditor'));
  expect(await first(pool, read)).toEqual(before);
});

test.each([
  ["SET NAMES latin1; SET time_zone = ''+03:00''", '@@time_zone', '+03:00', 1],
  ["set @site = ''north''", '@site', 'north', 1],
])('what init_connect does with %s outlasts a reset', async (init, variable, value, connections) => {
  await setGlobal('init_connect', `'${init}'`);
  const pool = openPool(appUrl);
  await pool.use((lease) => lease.query('set @other = 1'));
  expect(await first(pool, `select ${variable} as value, @other as other`)).toEqual({ value, other: null });
  expect(pool.stats().created).toBe(connections);
});

test('the cache gives way when the server runs out of statements', async () => {
  await setGlobal('max_prepared_stmt_count', 3);
  const pool = openPool(server.url);
  for (let n = 0; n < 20; n++)
    expect(await first(pool, `select ? + ${n >> 1} as n`, [1])).toEqual({ n: 1 + (n >> 1) });
});

test("a full server takes statements from the pool's other connections", async () => {
  await setGlobal('max_prepared_stmt_count', 2);
  const pool = openPool(server.url, { max: 6 });
  const sums = (queryable, n) => first(queryable, `select ? + ${n} as n`, [1]);
  await using holder = await pool.acquire();
  for (const n of [1, 1, 2, 2]) await sums(holder, n);
  const wanted = Array.from({ length: 60 }, (_, n) => ({ n: 1 + (n % 7) }));
  expect(await Promise.all(wanted.map(({ n }) => sums(pool, n - 1)))).toEqual(wanted);
  expect(await sums(holder, 2)).toEqual({ n: 3 });
});

test('a query fails if the server will prepare nothing at all', async () => {
  await setGlobal('max_prepared_stmt_count', 0);
  await expect(openPool(server.url).query('select ?', [1])).rejects.toMatchObject({ errno: 1461 });
});

test.runIf(mysqlFlavor() === 'mysql')(
  "the pool's name is the program's, unless the user gives one",
  async () => {
    const read = `select attr_value as name from performance_schema.session_account_connect_attrs
    where attr_name = 'program_name' and processlist_id = connection_id()`;
    const own = { uri: server.url, connectAttributes: { program_name: 'mine' } };
    expect(await first(openPool(server.url, { name: 'orders' }), read)).toEqual({ name: 'orders' });
    expect(await first(openPool(own, { name: 'orders' }), read)).toEqual({ name: 'mine' });
  },
);
