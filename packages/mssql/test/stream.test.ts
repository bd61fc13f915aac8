import { setTimeout } from 'node:timers/promises';
import { sql } from '@pool/core';
import { mssqlDriver } from '@pool/mssql';
import { expect, test } from 'vitest';
import { connectTo, open, ownServer, raw, scalar, TENANT, url } from './fixtures.js';

const WIDE = "select value, replicate(N'x', 1000) as filler from generate_series(1, 20000)";

async function all(rows) {
  const read = [];
  for await (const row of rows) read.push(row);
  return read;
}

test('gives the rows of every result in order, with values and settings', async () => {
  const query = sql`select value from generate_series(1, ${1000}); ${raw(TENANT)}`;
  const rows = await all(open().stream(query, { settings: { tenant: 'a' } }));
  expect(rows).toEqual([...Array.from({ length: 1000 }, (_, at) => ({ value: at + 1 })), { n: 'a' }]);
});

test('stops reading from the socket while its reader waits', async () => {
  const driver = mssqlDriver(url);
  const connection = await connectTo(driver);
  const statement = { text: WIDE, kind: 'read' };
  for await (const chunk of driver.queries.stream(connection, { statement })) {
    await setTimeout(500);
    expect(chunk.length).toBeLessThanOrEqual(256);
    // The whole result is 40 MB.
    expect(driver.link.traffic(connection)).toBeLessThan(4_000_000);
    break;
  }
  expect(driver.status.read(connection)).toBe('idle');
});

test('leaving early, an error and an abort each keep the connection', async () => {
  const pool = open();
  const spid = await scalar(pool, 'select @@spid');
  for await (const { value } of pool.stream(WIDE)) if (value === 300) break;

  const seen = [];
  const failing = async () => {
    for await (const row of pool.stream('select 1 as n; select 1 / 0 as n')) seen.push(row);
  };
  await expect(failing()).rejects.toMatchObject({ number: 8134 });
  expect(seen).toEqual([{ n: 1 }]);

  const signal = AbortSignal.timeout(100);
  await expect(all(pool.stream("waitfor delay '00:01'", [], { signal }))).rejects.toThrow(/timeout/);
  expect(await scalar(pool, 'select @@spid')).toBe(spid);
});

test('a connection that is lost under a waiting reader fails the stream', async () => {
  const server = await ownServer();
  const pool = open({}, server.url);
  const reading = async () => {
    for await (const { value } of pool.stream(WIDE))
      if (value === 1) await setTimeout(100).then(server.restart);
  };
  await expect(reading()).rejects.toThrow();
  expect(await scalar(pool, 'select 1')).toBe(1);
});

test('refuses a decimal that has lost digits, as query does', async () => {
  const rows = open().stream("select cast('12345678901234567.89' as decimal(20, 2)) as price");
  await expect(all(rows)).rejects.toThrow(/"price".*cast/);
});
