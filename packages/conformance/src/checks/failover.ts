import assert from 'node:assert/strict';
import { setTimeout as pause } from 'node:timers/promises';
import { failover, type Driver, type Pool } from '@pool/core';
import { check, topic } from '../check.js';
import { outcome } from '../outcome.js';
import type { Rig } from '../rig.js';

async function demoteSpare(rig: Rig): Promise<void> {
  rig.defer(() => rig.harness.spare.setReadOnly(false));
  await rig.harness.spare.setReadOnly(true);
}

async function assertNoChurn(rig: Rig, pool: Pool, write: () => Promise<unknown>): Promise<void> {
  for (let run = 0; run < 3; run++) await rig.fails('the write', write());
  // The pool may be asking over another connection whether the address has moved.
  await pause(300);
  await rig.nextSession(pool);
  assert.equal(pool.stats().evicted, 0, 'a refused write cost a connection');
}

export const failoverChecks = topic(
  'failover',
  ['driver.queries', 'driver.replication'],
  [
    check(
      'writes work again within 3 s of a demotion',
      ['harness.spare', 'harness.refreshingDriver'],
      async (rig) => {
        const [onOld, onNew] = [await rig.spareTable(), await rig.table()];
        let primary = rig.harness.spare.url;
        const writers: [string, (pool: Pool, text: string) => Promise<unknown>][] = [
          ['pool.query', (pool, text) => pool.query(text)],
          ...rig
            .routes()
            .map(([route, run]): (typeof writers)[number] => [
              route,
              (pool, text) => pool.use((lease) => run(lease, text)),
            ]),
        ];
        const cases = writers.map(([route, write]) => {
          const pool = rig.pool(
            {},
            rig.harness.refreshingDriver(() => primary),
          );
          return { route, write, pool };
        });
        for (const { pool } of cases) await rig.fill(pool, 3);
        await demoteSpare(rig);
        primary = rig.url;

        for (const { route, write, pool } of cases) {
          // Each server has a table of its own. The old one refuses its write, and then the other's succeeds.
          const moved = async () => {
            await outcome(write(pool, onOld.addText(1)));
            return (await outcome(write(pool, onNew.addText(1)))).ok;
          };
          await rig.eventually(`${route} can write again`, moved, 3000);
          await rig.eventually('all old connections are retired', () => pool.stats().evicted >= 3);
        }
        assert.deepEqual(await onNew.contents(), { 1: cases.length, 2: 0 });
      },
    ),

    check(
      'a pool that starts on a demoted server writes once the address has moved',
      ['harness.spare', 'harness.refreshingDriver'],
      async (rig) => {
        const [onOld, onNew] = [await rig.spareTable(), await rig.table()];
        await demoteSpare(rig);
        let primary = rig.harness.spare.url;
        const pool = rig.pool(
          { max: 1 },
          rig.harness.refreshingDriver(() => primary),
        );
        await rig.fails('the write', pool.query(onOld.add(1)));
        primary = rig.url;
        await rig.eventually('the pool can write again', async () => {
          await outcome(pool.query(onOld.add(1)));
          return (await outcome(pool.query(onNew.add(1)))).ok;
        });
        assert.deepEqual(await onNew.contents(), { 1: 1, 2: 0 });
      },
    ),

    check('a read-only transaction causes no churn', ['read-only transactions'], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      await assertNoChurn(rig, pool, () =>
        pool.transaction((tx) => tx.query(table.add(1)), { readOnly: true }),
      );
    }),

    check('a pool that points at a replica causes no churn', ['harness.spare'], async (rig) => {
      const table = await rig.spareTable();
      await demoteSpare(rig);
      const pool = rig.pool({ max: 1 }, rig.driver(rig.harness.spare.url));
      await assertNoChurn(rig, pool, () => pool.query(table.add(1)));
    }),

    check(
      'failover() skips dead, silent and read-only hosts',
      ['harness.url', 'harness.spare'],
      async (rig) => {
        const table = await rig.table();
        const [dead, silent] = [await rig.startProxy(rig.proxy), await rig.startProxy(rig.proxy)];
        dead.refuse();
        silent.blackHole();
        await demoteSpare(rig);
        const urls = [rig.urlThrough(dead), rig.urlThrough(silent), rig.harness.spare.url, rig.url];
        const driver = failover(urls.map((url) => rig.driver(url) as Driver<object, unknown>));
        await rig.succeeds('the write', rig.pool({ acquireTimeoutMs: 3000 }, driver).query(table.add(1)));
        assert.deepEqual(await table.contents(), { 1: 1, 2: 0 });
        await rig.eventually('the attempt on the silent host is dropped', () => silent.open === 0);
      },
    ),
  ],
);
