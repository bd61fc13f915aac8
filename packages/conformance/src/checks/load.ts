import assert from 'node:assert/strict';
import { check, topic } from '../check.js';
import type { SessionId } from '../harness.js';
import { outcome, times } from '../outcome.js';
import { seededRandom } from '../seeded-random.js';

export const loadChecks = topic(
  'load',
  [],
  [
    check('200 callers never share a session, and use no more than max', [], async (rig) => {
      const pool = rig.pool({ max: 5 });
      const seen = new Set(await rig.fill(pool, 5));
      const inUse = new Set<SessionId>();
      const borrow = () =>
        pool.use(async (lease) => {
          const id = await rig.harness.sessionId(lease);
          assert.ok(!inUse.has(id), 'two borrowers share a session');
          inUse.add(id);
          seen.add(await rig.harness.sessionId(lease));
          inUse.delete(id);
        });
      await Promise.all(times(200, () => borrow().then(borrow)));
      assert.equal(seen.size, 5, 'sessions used');
      await rig.eventually('every connection is back', () => pool.stats().idle === 5);
    }),

    check(
      'transfers add up, each acknowledged one once, while connections are killed',
      ['driver.queries', 'harness.kill'],
      async (rig) => {
        const table = await rig.table();
        const pool = rig.pool({ max: 5 });
        const random = seededRandom(1);
        const transfer = (id: number, fate: number) =>
          pool.transaction(async (tx) => {
            await tx.query(table.add(1, -1));
            await tx.query(table.insert(id));
            if (fate === 0) await rig.harness.kill(await rig.harness.sessionId(tx));
            if (fate === 1) throw new Error('The caller gives up.');
            await tx.query(table.add(2, 1));
          });
        const fates = times(100, () => random(12));
        const results = await Promise.all(fates.map((fate, at) => outcome(transfer(100 + at, fate))));
        assert.deepEqual(
          results.map(({ ok }) => ok),
          fates.map((fate) => fate > 1),
          'the wrong transfers succeeded',
        );
        const records = fates.flatMap((fate, at) => (fate > 1 ? [[100 + at, 0] as const] : []));
        const expected = { 1: -records.length, 2: records.length, ...Object.fromEntries(records) };
        assert.deepEqual(await table.contents(), expected, 'the books do not match what was acknowledged');
      },
    ),
  ],
);
