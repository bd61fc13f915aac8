import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import type { Driver } from '@pool/core';
import { check, topic } from '../check.js';
import type { SessionId } from '../harness.js';
import { errorOf, outcome, staysPending, valueOf } from '../outcome.js';
import type { Rig } from '../rig.js';
import { RUNS_UNTIL_HOT } from '../table.js';

const BAD_STATEMENT = 'select n from conformance_no_such_table';

/** Without its other senses, the driver can tell a dead connection only by `validate`. */
function probedOnly(rig: Rig): Driver<unknown> {
  const driver = rig.driver();
  return { ...driver, link: driver.link && { ...driver.link, watch: undefined }, status: undefined };
}

async function assertRunningStatementFails(rig: Rig, cut: (id: SessionId) => unknown): Promise<void> {
  const table = await rig.table();
  await rig.lock(table, 1);
  for (const [route, run] of rig.routes()) {
    const pool = rig.pool({ max: 1 });
    const lease = await pool.acquire();
    const id = await rig.harness.sessionId(lease);
    // Released in the same turn as the failure, when a client may still look healthy.
    const running = outcome(run(lease, table.addText(1)).finally(() => lease.release()));
    const next = outcome(pool.use((other) => rig.harness.sessionId(other)));
    await staysPending(running, 'the blocked statement');
    await cut(id);
    errorOf(await rig.settles(`the statement of ${route}`, running), `the statement of ${route}`);
    valueOf(await rig.settles('the next borrower', next), 'the next borrower');
    assert.equal(pool.stats().created, 2);
  }
}

export const lostConnectionChecks = topic(
  'lost connection',
  [],
  [
    check('a probe keeps a live connection and finds a dead one', ['harness.kill'], async (rig) => {
      const pool = rig.pool({ aliveBypassWindowMs: 0 }, probedOnly(rig));
      const [id = ''] = await rig.fill(pool, 1);
      assert.equal(await rig.nextSession(pool), id, 'the probe refused a live connection');
      await rig.eventually('the connection is idle', () => pool.stats().idle === 1);
      await rig.harness.kill(id);
      await rig.nextSession(pool);
      assert.equal(pool.stats().evicted, 1);
    }),

    check('keepalive replaces a dead idle connection', ['harness.kill'], async (rig) => {
      const pool = rig.pool({ max: 1, minIdle: 1, keepaliveMs: 50 }, probedOnly(rig));
      await rig.harness.kill(await rig.nextSession(pool));
      await rig.eventually('the connection is replaced', () => pool.stats().created === 2);
      await rig.nextSession(pool);
    }),

    check(
      'killed idle connections are noticed and refilled',
      ['harness.kill', 'driver.link.watch'],
      async (rig) => {
        const pool = rig.pool({ max: 3, minIdle: 3 });
        for (const id of await rig.fill(pool, 3)) await rig.harness.kill(id);
        await rig.eventually('the connections are replaced', () => pool.stats().created === 6);
        await rig.fill(pool, 3);
      },
    ),

    check('a killed lease fails, and never reconnects by itself', ['harness.kill'], async (rig) => {
      const driver = rig.driver();
      const pool = rig.pool({ max: 1 }, driver);
      const lease = await pool.acquire();
      await rig.harness.kill(await rig.harness.sessionId(lease));
      await rig.fails('the killed lease', () => rig.harness.sessionId(lease));
      await rig.fails('the killed lease', () => rig.harness.sessionId(lease));
      // A driver that cannot report a loss leaves that to the borrower.
      if (driver.link?.watch ?? driver.errors ?? driver.status) lease.release();
      else lease.evict();
      await rig.nextSession(pool);
    }),

    check(
      'a kill fails the running statement and spares the next borrower',
      ['harness.kill', 'driver.queries'],
      (rig) => assertRunningStatementFails(rig, (id) => rig.harness.kill(id)),
    ),

    check(
      'a cut link fails the running statement and spares the next borrower',
      ['harness.url', 'driver.queries'],
      (rig) => assertRunningStatementFails(rig, () => rig.proxy.reset()),
    ),

    check('a write whose answer is lost is not repeated', ['harness.url', 'driver.queries'], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1, aliveBypassWindowMs: 60_000 });
      // Once the statement is hot, nothing is left to prepare, so the next reply is that of the write itself.
      for (let run = 0; run < RUNS_UNTIL_HOT; run++) await pool.query(table.add(1));
      // The last write's reset has had its reply by the end of this read.
      await pool.query(table.read(1));
      // So must the reset that left with the read.
      await delay(100);
      rig.proxy.loseNextReply();
      await rig.fails('the write', pool.query(table.add(1)));
      await rig.nextSession(pool);
      assert.deepEqual(await table.contents(), { 1: RUNS_UNTIL_HOT + 1, 2: 0 });
    }),

    check('an ordinary SQL error costs no connection', ['driver.queries'], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      for (const [, run] of rig.routes()) {
        for (const text of [
          BAD_STATEMENT,
          'select from where',
          `insert into ${table.name} (id, n) values (1, 0)`,
        ])
          await rig.fails(
            'the bad statement',
            pool.use((lease) => run(lease, text)),
          );
      }
      await rig.nextSession(pool);
      assert.equal(pool.stats().created, 1, 'the error cost a connection');
    }),

    check('isFatal makes an ordinary error cost its connection', ['driver.queries'], async (rig) => {
      for (const [route, run] of rig.routes()) {
        if (route === 'lease.connection' && rig.driver().link?.watch === undefined) continue;
        const pool = rig.pool({ max: 1, isFatal: () => true });
        await rig.fails(
          'the bad statement',
          pool.use((lease) => run(lease, BAD_STATEMENT)),
        );
        await rig.nextSession(pool);
        assert.equal(pool.stats().created, 2, `the connection outlived a fatal error of ${route}`);
      }
    }),

    check('callers wait out a server restart', ['harness.spare'], async (rig) => {
      const { spare } = rig.harness;
      const pool = rig.pool({ max: 3, minIdle: 3 }, rig.driver(spare.url));
      await rig.fill(pool, 3);
      await spare.halt();
      // A driver without `watch` learns of the loss from the probe that follows the bypass window.
      if (rig.driver().link?.watch)
        await outcome(rig.eventually('the loss is noticed', () => pool.stats().total === 0));
      else pool.configure({ aliveBypassWindowMs: 0 });
      const caller = outcome(pool.use((lease) => rig.harness.sessionId(lease)));
      await staysPending(caller, 'the caller').finally(() => spare.start());
      valueOf(await rig.within(1500, 'the caller', caller), 'the caller');
      await rig.eventually('the pool is full again', () => pool.stats().idle === 3);
    }),
  ],
);
