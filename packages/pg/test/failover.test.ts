import { startFaultProxy } from '@pool/conformance';
import { failover } from '@pool/core';
import { pgDriver } from '@pool/pg';
import { adminQuery, startPostgres } from '@pool/testbed';
import { afterEach, beforeEach, expect, it, onTestFinished } from 'vitest';
import { open, value } from './setup.js';

const WRITE = 'insert into log values (1)';
const within3s = { timeout: 3000, interval: 20 };
let primary, replica;

beforeEach(async () => {
  primary = await startPostgres();
  await adminQuery(primary.url, 'create table log (n int)');
  replica = await primary.startReplica();
});
afterEach(() => Promise.all([primary.stop(), replica.stop()]));

async function proxyTo(server) {
  const proxy = await startFaultProxy(server);
  onTestFinished(() => proxy.close());
  return { proxy, url: Object.assign(new URL(server.url), { port: proxy.port }).href };
}

it.each([
  ['pool.query', (pool) => pool.query(WRITE)],
  ['lease.connection', (pool) => pool.use((lease) => lease.connection.query(WRITE))],
  ['a transaction', (pool) => pool.transaction((tx) => tx.query(WRITE))],
])('follows a promoted replica once %s is refused', async (_, write) => {
  const pool = open(failover([pgDriver(replica.url), pgDriver(primary.url)]), { minIdle: 3 });
  const reasons = [];
  pool.on('evict', ({ reason }) => reasons.push(reason));
  await pool.ready();
  await write(pool);

  await primary.setReadOnly(true);
  await replica.catchUp(primary);
  await replica.promote();
  await expect.poll(async () => (await write(pool)).rowCount, within3s).toBe(1);
  expect(await adminQuery(replica.url, 'select count(*)::int from log')).toEqual([{ count: 2 }]);
  expect(reasons.filter((reason) => reason === 'read-only').length).toBeGreaterThanOrEqual(3);
});

it('recovers when the address moves only some time after the demotion', async () => {
  const { proxy, url } = await proxyTo(primary);
  const pool = open(url);
  await pool.query(WRITE);
  await primary.setReadOnly(true);
  await expect
    .poll(() => pool.query(WRITE).catch(() => pool.stats().created), { timeout: 5000 })
    .toBeGreaterThan(1);
  await replica.promote();
  proxy.retarget(replica);
  await expect.poll(async () => (await pool.query(WRITE)).rowCount, within3s).toBe(1);
});

it('skips a dead host, a silent one and a replica', async () => {
  const [dead, silent] = await Promise.all([proxyTo(primary), proxyTo(primary)]);
  dead.proxy.refuse();
  silent.proxy.blackHole();
  const pool = open(failover([dead.url, silent.url, replica.url, primary.url].map(pgDriver)), {
    acquireTimeoutMs: 3000,
  });
  expect(await value(pool, 'select inet_server_port()')).toBe(primary.port);
  await expect.poll(() => silent.proxy.open).toBe(0);
});

it('does not churn on a replica, or for a transaction that is read-only by choice', async () => {
  const [onReplica, onPrimary] = [open(replica.url, { max: 1 }), open(primary.url, { max: 1 })];
  for (let run = 0; run < 5; run++) {
    await expect(onReplica.query(WRITE)).rejects.toMatchObject({ code: '25006' });
    await expect(onPrimary.transaction((tx) => tx.query(WRITE), { readOnly: true })).rejects.toMatchObject({
      code: '25006',
    });
    await onReplica.use((lease) => lease.query("select set_config('app.x', '1', false)"));
  }
  await Promise.all([onReplica.query('select 1'), onPrimary.query('select 1')]);
  expect([onReplica.stats().created, onPrimary.stats().created]).toEqual([1, 1]);
});
