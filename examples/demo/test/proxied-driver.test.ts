import { createPool } from '@pool/core';
import { startMysql, startPostgres } from '@pool/testbed';
import { expect, test } from 'vitest';
import { behindProxy } from '../src/proxied-driver.js';

async function firstRow(server, parameters, statement) {
  const url = Object.assign(new URL(server.url), { hostname: 'localhost' });
  for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value);
  const route = await behindProxy(url.href);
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
  const trusting = (sslrootcert) => firstRow(server, { sslmode: 'verify-full', sslrootcert }, link);
  expect(await trusting(server.caFile)).toEqual({ ssl: true, socket: false });
  await expect(trusting(server.otherCaFile)).rejects.toThrow(/certificate/);
  expect(await firstRow(server, { host: server.socketDirectory }, link)).toEqual({
    ssl: false,
    socket: true,
  });
});

test('keeps the TLS settings and socket path of a MySQL URL', { timeout: 300_000 }, async () => {
  await using server = await startMysql({ tls: true });
  const trusting = (ca) =>
    firstRow(
      server,
      { 'ssl-mode': 'VERIFY_IDENTITY', 'ssl-ca': ca },
      "show session status like 'Ssl_version'",
    );
  expect((await trusting(server.caFile)).Value).toMatch(/^TLS/);
  await expect(trusting(server.otherCaFile)).rejects.toThrow(/certificate/);
  // A TCP client is listed with its port.
  const client = 'select host as client from information_schema.processlist where id = connection_id()';
  expect(await firstRow(server, { socketPath: server.socketPath }, client)).toEqual({ client: 'localhost' });
});
