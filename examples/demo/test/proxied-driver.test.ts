import { createPool } from '@pool/core';
import { startMysql, startPostgres } from '@pool/testbed';
import { expect, test } from 'vitest';
import { behindProxy } from '../src/proxied-driver.js';

async function firstRow(url, statement) {
  const route = await behindProxy(url);
  await using proxy = route.proxy;
  await using pool = createPool(route.driver);
  const { rows } = await pool.query(statement);
  expect(proxy.roundTrips).toBeGreaterThan(0);
  return rows[0];
}

test('keeps the TLS settings and socket path of a PostgreSQL URL', { timeout: 300_000 }, async () => {
  await using server = await startPostgres({ tls: true });
  const link =
    'select ssl, inet_client_addr() is null as socket from pg_stat_ssl where pid = pg_backend_pid()';
  const verified = `${server.url.replace('127.0.0.1', 'localhost')}?sslmode=verify-full&sslrootcert=`;
  expect(await firstRow(verified + server.caFile, link)).toEqual({ ssl: true, socket: false });
  await expect(firstRow(verified + server.otherCaFile, link)).rejects.toThrow(/certificate/);
  expect(await firstRow(`${server.url}?host=${server.socketDirectory}`, link)).toEqual({
    ssl: false,
    socket: true,
  });
});

test('keeps the TLS settings and socket path of a MySQL URL', { timeout: 300_000 }, async () => {
  await using server = await startMysql({ tls: true });
  const verified = `${server.url.replace('127.0.0.1', 'localhost')}?ssl-mode=VERIFY_IDENTITY&ssl-ca=`;
  const version = "show session status like 'Ssl_version'";
  expect((await firstRow(verified + server.caFile, version)).Value).toMatch(/^TLS/);
  await expect(firstRow(verified + server.otherCaFile, version)).rejects.toThrow(/certificate/);
  // A TCP client is listed with its port.
  const client = 'select host as client from information_schema.processlist where id = connection_id()';
  expect(await firstRow(`${server.url}?socketPath=${server.socketPath}`, client)).toEqual({
    client: 'localhost',
  });
});
