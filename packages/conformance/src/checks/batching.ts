import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Pool, QueryResult } from '@pool/core';
import { earnBatching, onFreshPools, queued, whenBatched } from '../batches.js';
import { check, topic } from '../check.js';
import { HiddenCounter } from '../hidden-counter.js';
import { codeOf, errorOf, outcome, times, valueOf, type Outcome } from '../outcome.js';
import type { Rig } from '../rig.js';
import type { Table } from '../table.js';

const HELD_UP_MS = 700;

function assertRows(results: Outcome<QueryResult>[], ids: number[]): void {
  const found = results.map((result) => valueOf(result, "another member's read").rows.map((row) => row.id));
  assert.deepEqual(
    found,
    ids.map((id) => [id]),
    "a caller got another's rows",
  );
}

/**
 * Puts a read that `stall` holds up in the middle of a batch, and gives its result. The others must be
 * answered while it still waits. `stall` gives the function that lets it go.
 */
async function stalledMember(
  rig: Rig,
  table: Table,
  read: (pool: Pool, stalled: boolean) => Promise<QueryResult>,
  stall: () => Promise<() => unknown>,
): Promise<QueryResult> {
  const pool = rig.pool({ max: 2 });
  const other = (id: number) => outcome(pool.query(table.read(id)));
  const scene = async () => {
    const letGo = await stall();
    let member: Promise<Outcome<QueryResult>> | undefined;
    const others = queued(pool, () => {
      const first = other(1);
      member = outcome(read(pool, true));
      return [first, other(2)];
    });
    assertRows(await rig.within(HELD_UP_MS, 'the other members', others), [1, 2]);
    await letGo();
    assert.ok(member);
    return valueOf(await rig.settles('the stalled member', member), 'the stalled member');
  };
  return whenBatched(pool, 3, scene, () =>
    earnBatching(pool, [() => pool.query(table.read(1)), () => read(pool, false)]),
  );
}

const checks = [
  check('each caller gets its own rows, in its own async context', [], async (rig) => {
    const table = await rig.table();
    const pool = rig.pool({ max: 1 });
    const context = new AsyncLocalStorage<number>();
    const ids = [1, 2, 2, 1, 1, 2];
    await whenBatched(pool, ids.length, async () => {
      const call = async (id: number, caller: number) => {
        const result = await outcome(pool.query(table.read(id)));
        assert.equal(context.getStore(), caller);
        return result;
      };
      const results = await queued(pool, () =>
        ids.map((id, caller) => context.run(caller, call, id, caller)),
      );
      assertRows(results, ids);
      const rows = results.map((result) => valueOf(result, 'the read').rows[0]);
      assert.equal(new Set(rows).size, ids.length, 'callers share a row object');
    });
  }),

  check('a read sees every commit that was acknowledged before it', [], async (rig) => {
    const table = await rig.table();
    const pool = rig.pool({ max: 1 });
    let commits = 0;
    for (let round = 0; round < 5; round++) {
      await whenBatched(pool, 3, async () => {
        await rig.observer.query(table.add(1));
        commits++;
        const results = await queued(pool, () => times(3, () => pool.query(table.read(1))));
        assert.deepEqual(
          results.map(({ rows }) => rows[0]?.n),
          times(3, () => commits),
          'a read was stale',
        );
      });
    }
  }),

  check("one member's error or abort does not touch the others", [], async (rig) => {
    const table = await rig.table();
    const pool = rig.pool({ max: 1 });
    const read = (id: number, signal?: AbortSignal) => outcome(pool.query(table.fragileRead(id), { signal }));
    const alone = codeOf(errorOf(await read(2), 'the bad read'));
    const earn = () => earnBatching(pool, [() => pool.query(table.fragileRead(1))]);

    await whenBatched(
      pool,
      3,
      async () => {
        const controller = new AbortController();
        const abort = () => controller.abort();
        pool.on('batch', abort);
        const [aborted, ...others] = await queued(pool, () => [read(1, controller.signal), read(1), read(1)]);
        pool.off('batch', abort);
        assertRows(others, [1, 1]);
        if (controller.signal.aborted && aborted)
          assert.equal(errorOf(aborted, 'the aborted read'), controller.signal.reason);
      },
      earn,
    );

    await whenBatched(
      pool,
      4,
      async () => {
        const results = await queued(pool, () => [read(1), read(1), read(2), read(1)]);
        for (const bad of results.splice(2, 1)) assert.equal(codeOf(errorOf(bad, 'the bad read')), alone);
        assertRows(results, [1, 1, 1]);
      },
      earn,
    );
    assert.equal(pool.stats().evicted, 0, 'the failed batch cost a connection');
  }),

  check('a write hidden behind a view happens exactly once', ['harness.hiddenWrites'], async (rig) => {
    const table = await rig.table();
    // A batch may go wrong by committing a write that is then run again, or by rolling back one that is not.
    for (const lastId of [1, 2]) {
      const pool = rig.pool({ max: 1 });
      const counter = await HiddenCounter.start(rig, pool);
      const scene = async () => {
        const last = () => outcome(pool.query(table.fragileRead(lastId)));
        const results = await queued(pool, () => [outcome(counter.add()), outcome(counter.add()), last()]);
        for (const result of results.slice(0, 2)) valueOf(result, 'the hidden write');
      };
      await whenBatched(pool, 3, scene, () =>
        earnBatching(pool, [() => counter.add(), () => pool.query(table.fragileRead(1))]),
      );
      await counter.assertEachRanOnce();
    }
  }),

  check('no member sees what an earlier member left', ['harness.tenantViews'], async (rig) => {
    const { enter, read } = rig.harness.tenantViews;
    const pool = rig.pool({ max: 1 });
    const entered = await pool.use((lease) => lease.query(enter).then(() => lease.query(read)));
    assert.ok(entered.rows[0]?.tenant, 'the harness cannot see what it set');
    const scene = async () => {
      const results = await queued(pool, () => [enter, read, enter, read].map((text) => pool.query(text)));
      for (const result of [results[1], results[3], await pool.query(read)])
        assert.equal(result?.rows[0]?.tenant ?? '', '', "a read saw an earlier member's tenant");
    };
    await whenBatched(pool, 4, scene);
  }),

  check(
    'a member that waits on a lock does not hold up the rest, or their tables',
    ['harness.blockReads'],
    async (rig) => {
      const [table, locked] = [await rig.table(), await rig.table()];
      const stall = async () => {
        const locker = await rig.observer.acquire();
        rig.defer(() => locker.evict());
        for (const text of rig.harness.blockReads(locked.name)) await locker.query(text);
        return async () => {
          // Had the waiting member kept the locks of the others' reads, this would be a deadlock.
          for (const text of rig.harness.blockReads(table.name))
            await rig.succeeds('the second lock', locker.query(text));
          locker.evict();
        };
      };
      const { rows } = await stalledMember(rig, table, (pool) => pool.query(locked.read(2)), stall);
      assert.equal(rows[0]?.id, 2);
    },
  ),

  check('a member that turns slow does not hold up the rest', ['harness.slowRead'], async (rig) => {
    const { slowRead } = rig.harness;
    const alone = outcome(rig.observer.query(slowRead, [2]));
    const read = (pool: Pool, stalled: boolean) => pool.query(slowRead, [stalled ? 2 : 1]);
    const { rows } = await stalledMember(rig, await rig.table(), read, () =>
      Promise.resolve(() => undefined),
    );
    assert.deepEqual(rows, valueOf(await alone, 'the slow read').rows, 'the slow read was cut short');
  }),

  check('only queued reads are batched, and nobody is overtaken', [], async (rig) => {
    const table = await rig.table();
    const pool = rig.pool({ max: 1 });
    const read = async () => (await pool.query(table.read(1))).rows[0]?.n;
    let n = 0;
    await whenBatched(pool, 6, async () => {
      const { batchedReads } = pool.stats();
      const seen = await queued<unknown>(pool, () => [
        ...times(2, read),
        pool.use((lease) => lease.query(table.add(1))).then(() => 'lease'),
        ...times(2, read),
        ...times(2, () => pool.query(table.add(1)).then(() => 'write')),
        ...times(2, read),
      ]);
      assert.deepEqual(
        seen,
        [n, n, 'lease', n + 1, n + 1, 'write', 'write', n + 3, n + 3],
        'the order was not kept',
      );
      assert.ok(pool.stats().batchedReads - batchedReads <= 6, 'a write was batched');
      n += 3;
    });
    const { batches } = pool.stats();
    for (let run = 0; run < 5; run++) await read();
    assert.equal(pool.stats().batches, batches, 'a read that did not have to wait was batched');
  }),

  check(
    'a link cut under a batch gives each member its own rows or an error',
    ['harness.url'],
    async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      pool.on('batch', () => rig.proxy.reset());
      await whenBatched(pool, 2, async () => {
        const results = queued(pool, () => [1, 2].map((id) => outcome(pool.query(table.read(id)))));
        for (const [at, result] of (await rig.settles('the members', results)).entries())
          if (result.ok) assertRows([result], [at + 1]);
          else assert.ok(rig.isLoss(result.error), `a member failed with ${String(result.error)}`);
      });
      await rig.nextSession(pool);
      assert.equal(pool.stats().evicted, 1);
    },
  ),

  check(
    'a member whose answer is lost is not run again',
    ['harness.url', 'harness.hiddenWrites'],
    async (rig) => {
      const pool = rig.pool({ max: 1 });
      const counter = await HiddenCounter.start(rig, pool);
      const loseReply = () => rig.proxy.loseNextReply();
      const scene = async () => {
        pool.on('batch', loseReply);
        await rig.settles(
          'the members',
          queued(pool, () => times(3, () => outcome(counter.add()))),
        );
        pool.off('batch', loseReply);
      };
      await whenBatched(pool, 3, scene, () => earnBatching(pool, [() => counter.add()]));
      await rig.nextSession(pool);
      await counter.assertEachRanOnce();
    },
  ),
];

export const batchingChecks = topic(
  'read batching',
  ['driver.queries.batches'],
  checks.map(({ name, needs, run }) => check(name, needs, (rig) => onFreshPools(rig, run))),
);
