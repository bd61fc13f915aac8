import { adminQuery, sharedDatabase, startPostgres } from '@pool/testbed';
import { afterEach, expect, test, vi } from 'vitest';
import { SharedServers } from '../src/shared-servers.js';

afterEach(() => vi.unstubAllEnvs());

test.each(['postgres', 'mysql'])(
  'hands out separate databases on one %s server',
  async (kind) => {
    const urls = await Promise.all([sharedDatabase(kind), sharedDatabase(kind)]);
    expect(new URL(urls[0]).host).toBe(new URL(urls[1]).host);
    for (const url of urls) await adminQuery(url, 'create table item (id int)');
    await adminQuery(urls[0], 'insert into item values (1)');
    expect(await adminQuery(urls[1], 'select * from item')).toEqual([]);
  },
  300_000,
);

test('uses a server from the environment, and drops what it made there', async () => {
  await using given = await startPostgres();
  vi.stubEnv('POSTGRES_URL', ` ${given.url}\n`);
  const made = () => adminQuery(given.url, "select from pg_database where datname like 'pool_test%'");
  const servers = new SharedServers();
  await servers.database('postgres');
  expect(await made()).toHaveLength(1);
  await servers.close();
  expect(await made()).toHaveLength(0);
});
