import { existsSync } from 'node:fs';
import { adminQuery, startPgBouncer, startPostgres } from '@pool/testbed';
import { afterAll, beforeAll, expect, test } from 'vitest';

let server;
beforeAll(async () => {
  server = await startPostgres({ tls: true, settings: { work_mem: '3MB' } });
  await adminQuery(server.url, 'create table item (id int)');
});
afterAll(() => server?.stop());

test('applies settings and checks passwords', async () => {
  expect(await adminQuery(server.url, 'show work_mem')).toEqual([{ work_mem: '3MB' }]);
  const wrong = Object.assign(new URL(server.url), { password: 'wrong' }).href;
  await expect(adminQuery(wrong, 'select 1')).rejects.toMatchObject({ code: '28P01' });
});

test('listens on a Unix socket', async () => {
  expect(existsSync(server.socketPath)).toBe(true);
  const url = `${server.url}?host=${server.socketDirectory}`;
  expect(await adminQuery(url, 'select inet_client_addr() as address')).toEqual([{ address: null }]);
});

test('has a certificate from one authority and not from the other', async () => {
  const trusting = (file) => `${server.url}?sslmode=verify-full&sslrootcert=${file}`;
  const encrypted = 'select ssl from pg_stat_ssl where pid = pg_backend_pid()';
  expect(await adminQuery(trusting(server.caFile), encrypted)).toEqual([{ ssl: true }]);
  await expect(adminQuery(trusting(server.otherCaFile), encrypted)).rejects.toThrow(/certificate/);
});

test.each([false, true])('keeps commits over a halt (crash: %s)', async (crash) => {
  await adminQuery(server.url, `insert into item values (${Number(crash)})`);
  await server.halt({ crash });
  await expect(adminQuery(server.url, 'select 1')).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  await server.start();
  expect(await adminQuery(server.url, `select from item where id = ${Number(crash)}`)).toHaveLength(1);
});

test('swaps roles with a streaming replica', async () => {
  const write = ({ url }) => adminQuery(url, 'insert into item values (7)');
  const readOnly = { code: '25006' };
  await using replica = await server.startReplica();
  await write(server);
  await replica.catchUp(server);
  expect(await adminQuery(replica.url, 'select from item where id = 7')).toHaveLength(1);
  await expect(write(replica)).rejects.toMatchObject(readOnly);

  await server.setReadOnly(true);
  await expect(write(server)).rejects.toMatchObject(readOnly);
  await server.setReadOnly(false);
  await write(server);

  await server.demote();
  await replica.promote();
  await expect(write(server)).rejects.toMatchObject(readOnly);
  await write(replica);
  await server.promote();
  await write(server);
});

test('PgBouncer serves all clients from its pool', async () => {
  await using bouncer = await startPgBouncer(server.url, { poolSize: 1 });
  await bouncer.restart();
  const backend = () => adminQuery(bouncer.url, 'select pg_backend_pid()');
  const [first, second] = await Promise.all([backend(), backend()]);
  expect(first).toEqual(second);
});

test('a bad setting fails with the complaint of the server', async () => {
  await expect(startPostgres({ settings: { no_such_thing: 1 } })).rejects.toThrow(/no_such_thing/);
});
