import { readFileSync } from 'node:fs';
import { adminQuery, mysqlFlavor, startMysql } from '@pool/testbed';
import { afterAll, beforeAll, expect, test } from 'vitest';

let server;
beforeAll(async () => {
  server = await startMysql({ tls: true, settings: { max_connections: 42 } });
  await adminQuery(server.url, 'create table item (id int)');
});
afterAll(() => server?.stop());

function urlWith(name, value) {
  const url = new URL(server.url);
  url.searchParams.set(name, value);
  return url.href;
}

test('runs the chosen flavour with the given settings', async () => {
  const [row] = await adminQuery(server.url, 'select version() as version, @@max_connections as max');
  expect(row.version).toMatch(mysqlFlavor() === 'mysql' ? /^8\.4\./ : /MariaDB/);
  expect(row.max).toBe(42);
});

test('checks passwords over TCP and the Unix socket', async () => {
  for (const url of [server.url, urlWith('socketPath', server.socketPath)]) {
    expect(await adminQuery(url, 'select 1 as one')).toEqual([{ one: 1 }]);
    for (const password of ['wrong', '']) {
      const { href } = Object.assign(new URL(url), { password });
      await expect(adminQuery(href, 'select 1')).rejects.toMatchObject({ code: 'ER_ACCESS_DENIED_ERROR' });
    }
  }
});

test('has a certificate from one authority and not from the other', async () => {
  const trusting = (file) => urlWith('ssl', JSON.stringify({ ca: readFileSync(file, 'utf8') }));
  const [cipher] = await adminQuery(trusting(server.caFile), "show status like 'Ssl_cipher'");
  expect(cipher.Value).not.toBe('');
  await expect(adminQuery(trusting(server.otherCaFile), 'select 1')).rejects.toThrow(/certificate/);
});

test.each([false, true])('keeps commits over a restart (crash: %s)', async (crash) => {
  await adminQuery(server.url, `insert into item values (${Number(crash)})`);
  await server.restart({ crash });
  expect(await adminQuery(server.url, `select id from item where id = ${Number(crash)}`)).toHaveLength(1);
});
