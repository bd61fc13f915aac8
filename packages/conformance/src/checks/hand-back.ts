import assert from 'node:assert/strict';
import type { EventEmitter } from 'node:events';
import { setTimeout as pause } from 'node:timers/promises';
import type { Pool } from '@pool/core';
import { check, topic } from '../check.js';
import { outcome, staysPending, valueOf } from '../outcome.js';
import type { Rig } from '../rig.js';
import type { Table } from '../table.js';

/** A write on row 2 that others can see at once was in no transaction. */
async function assertNextBorrowerIsInNoTransaction(rig: Rig, pool: Pool, table: Table): Promise<void> {
  const before = await rig.settles('a read by another session', table.contents());
  await pool.use(async (lease) => {
    await rig.succeeds("the next borrower's write", lease.query(table.add(2)));
    const after = await rig.settles('a read by another session', table.contents());
    assert.equal(after[2], Number(before[2]) + 1, 'the next borrower is inside a transaction');
  });
}

export const handBackChecks = topic(
  'hand-back',
  ['driver.queries'],
  [
    check('an open transaction is rolled back at release, and its locks go', [], async (rig) => {
      const table = await rig.table();
      for (const sessionReset of ['auto', 'always', 'never'] as const) {
        for (const [route, run] of rig.routes()) {
          const pool = rig.pool({ max: 1, sessionReset });
          await pool.use(async (lease) => {
            for (const text of [...rig.dialect.begin({}), table.addText(1)]) await run(lease, text);
          });
          await rig.succeeds(`a write to the row locked by ${route}`, table.awaitWriters(1));
          await assertNextBorrowerIsInNoTransaction(rig, pool, table);
          assert.equal((await table.contents())[1], 0, 'the abandoned write was committed');
        }
      }
    }),

    check('a failed transaction is rolled back, even if released with the error', [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      const duplicate = `insert into ${table.name} (id, n) values (1, 0)`;
      for (const [, run] of rig.routes()) {
        for (let round = 0; round < 5; round++) {
          const failing = pool.use(async (lease) => {
            for (const text of [...rig.dialect.begin({}), table.addText(1), duplicate])
              await run(lease, text);
          });
          await rig.fails('the duplicate key', failing);
          await assertNextBorrowerIsInNoTransaction(rig, pool, table);
        }
      }
      assert.equal((await table.contents())[1], 0, 'the abandoned write was committed');
    }),

    check('a connection whose rollback fails is destroyed', ['harness.url'], async (rig) => {
      const pool = rig.pool({ max: 1 });
      const table = await rig.table();
      await pool.use(async (lease) => {
        for (const text of [...rig.dialect.begin({}), table.addText(1)]) await lease.query(text);
        rig.proxy.loseNextReply();
      });
      await rig.nextSession(pool);
      assert.equal(pool.stats().evicted, 1, 'the connection was kept');
    }),

    check(
      'without `status`, no transaction reaches the next borrower',
      ['harness.hiddenBegin'],
      async (rig) => {
        const table = await rig.table();
        const driver = rig.driver();
        const queries = driver.queries && { ...driver.queries, batches: undefined, pipelining: undefined };
        const pool = rig.pool({ max: 1 }, { ...driver, queries, status: undefined, session: undefined });
        for (const [, run] of rig.routes()) {
          await pool.use(async (lease) => {
            for (const text of [rig.harness.hiddenBegin, table.addText(1)]) await run(lease, text);
          });
          await rig.succeeds('a write to the locked row', table.awaitWriters(1));
          await assertNextBorrowerIsInNoTransaction(rig, pool, table);
        }
        await outcome(pool.query(rig.harness.hiddenBegin));
        await assertNextBorrowerIsInNoTransaction(rig, pool, table);
        assert.equal((await table.contents())[1], 0, 'the abandoned write was committed');
      },
    ),

    check('pool.query refuses a statement that only changes the session', [], async (rig) => {
      const pool = rig.pool();
      for (const text of [
        ...rig.dialect.begin({}),
        'BEGIN',
        ' /* why */ Set x = 1',
        'use other',
        'listen news',
      ]) {
        const error = await rig.fails(text, pool.query(text), 'POOL_SESSION_STATEMENT');
        assert.match(String(error), /transaction.*use.*onConnect/);
      }
    }),

    check(
      'a pool.query that leaves a transaction open is rolled back, and rejects',
      ['harness.hiddenBegin'],
      async (rig) => {
        const table = await rig.table();
        const pool = rig.pool({ max: 1 });
        await rig.fails('the statement', pool.query(rig.harness.hiddenBegin));
        await assertNextBorrowerIsInNoTransaction(rig, pool, table);
      },
    ),

    check('a write that is running at release finishes, and its connection is not lent', [], async (rig) => {
      const table = await rig.table();
      for (const [route, run] of rig.routes()) {
        const pool = rig.pool({ max: 2 });
        const unlock = await rig.lock(table, 1);
        const lease = await pool.acquire();
        const write = outcome(run(lease, table.addText(1)));
        await staysPending(write, 'the blocked write');
        lease.release();
        assert.equal(pool.stats().idle, 0, `a connection that is busy with ${route} is on offer`);
        await rig.nextSession(pool);
        await unlock();
        valueOf(await rig.settles('the write', write), `the write of ${route}`);
      }
      assert.deepEqual(await table.contents(), { 1: rig.routes().length, 2: 0 });
    }),

    check('a statement that is running in a transaction at release is not committed', [], async (rig) => {
      const table = await rig.table();
      for (const [route, run] of rig.routes()) {
        const pool = rig.pool({ max: 2 });
        const lease = await pool.acquire();
        const unlock = await rig.lock(table, 1);
        const write = outcome(async () => {
          for (const text of [...rig.dialect.begin({}), table.addText(1)]) await run(lease, text);
        });
        await staysPending(write, 'the blocked write');
        lease.release();
        assert.equal(pool.stats().idle, 0, `a connection that is busy with ${route} is on offer`);
        await rig.nextSession(pool);
        await unlock();
        await rig.settles(`the write of ${route}`, write);
        await rig.succeeds('a write by another session', table.awaitWriters(1));
      }
      assert.deepEqual(await table.contents(), { 1: 0, 2: 0 });
    }),

    check('a connection with an unread stream is not lent', ['harness.abandonStream'], async (rig) => {
      const pool = rig.pool({ max: 1 });
      await pool.use((lease) => rig.harness.abandonStream(lease.connection));
      await rig.nextSession(pool);
      assert.equal(pool.stats().evicted, 1, 'the connection was kept');
    }),

    check(
      'after release, a lease and all that came from it refuse work',
      ['driver.expose', 'harness.native'],
      async (rig) => {
        const table = await rig.table();
        const pool = rig.pool({ max: 1 });
        const lease = await pool.acquire();
        const { connection } = lease;
        const tx = await lease.transaction((scope) => scope);
        const uses: Record<string, () => unknown> = {
          'lease.query': () => lease.query(table.add(1)),
          'lease.transaction': () => lease.transaction((scope) => scope.query(table.add(1))),
          'lease.connection': () => rig.harness.native(connection, table.addText(1)),
          'an old transaction': () => tx.query(table.add(1)),
        };
        if ('derive' in rig.harness) uses['a derived object'] = await rig.harness.derive(connection);
        lease.release();

        const next = await pool.acquire();
        const id = await rig.harness.sessionId(next);
        const sentBytes = () => (rig.url ? rig.proxy.bytesToServer : 0);
        const before = sentBytes();
        for (const [what, use] of Object.entries(uses))
          await rig.fails(`${what} after release`, use, 'POOL_LEASE_RELEASED');
        lease.release();
        lease.evict();
        await pause(50);
        assert.equal(sentBytes(), before, 'an ended lease sent bytes');
        assert.equal(pool.stats().active, 1, 'a stale release ended the next borrow');
        next.release();
        assert.equal(await rig.nextSession(pool), id, 'a stale evict closed the connection');
        assert.deepEqual(await table.contents(), { 1: 0, 2: 0 });
      },
    ),

    check('listeners added through a lease go with it', ['harness.eventName'], async (rig) => {
      const pool = rig.pool({ max: 1 });
      const { eventName } = rig.harness;
      const listen = () =>
        pool.use((lease) => {
          const emitter = lease.connection as EventEmitter;
          const before = emitter.listenerCount(eventName);
          emitter.on(eventName, () => undefined);
          assert.equal(emitter.listenerCount(eventName), before + 1);
          return before;
        });
      assert.equal(await listen(), await listen(), 'a listener reached the next borrower');
    }),
  ],
);
