import assert from 'node:assert/strict';
import { check, topic } from '../check.js';
import { outcome, times } from '../outcome.js';
import { Signal } from '../signal.js';

const MISTAKE = new Error('The callback gives up.');

export const ambientChecks = topic(
  'ambient transactions',
  ['driver.queries'],
  [
    check("the pool's calls inside one join it, and no others do", [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 2 });
      const helpers = async (id: number) => {
        await Promise.all(times(2, () => pool.query(table.add(id))));
        await pool.transaction((tx) => tx.query(table.add(id)));
        for (const [, run] of rig.routes()) await pool.use((lease) => run(lease, table.addText(id)));
        return (await pool.query(table.read(id))).rows[0]?.n;
      };
      const writes = 3 + rig.routes().length;
      const kept = pool.transaction(() => helpers(1), { ambient: true });
      const undone = pool.transaction(
        async () => {
          assert.equal(await helpers(2), writes, "a read missed the transaction's own writes");
          throw MISTAKE;
        },
        { ambient: true },
      );
      const [seen, error] = await Promise.all([
        rig.succeeds('the transaction', kept),
        rig.fails('the transaction', undone),
      ]);
      assert.deepEqual([seen, error], [writes, MISTAKE]);
      assert.deepEqual(await table.contents(), { 1: writes, 2: 0 }, 'the wrong work was committed');
    }),

    check('work that outlives one is refused', [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool();
      const ended = new Signal();
      const stragglers: Promise<unknown>[] = [];
      const work = async () => {
        await pool.query(table.add(1));
        stragglers.push(
          ended.given.then(() => pool.query(table.add(2))),
          ended.given.then(() => pool.transaction((tx) => tx.query(table.add(2)))),
          ended.given.then(() => pool.use((lease) => lease.query(table.add(2)))),
        );
      };
      await pool.transaction(work, { ambient: true });
      ended.give();
      await Promise.all(stragglers.map((late) => rig.fails('the late write', late)));
      assert.deepEqual(await table.contents(), { 1: 1, 2: 0 }, 'the wrong work was committed');
    }),

    check('with rollback, nothing is kept, even of code that commits by itself', [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      const { dialect } = rig;
      const underTest = async () => {
        await pool.transaction((tx) => tx.query(table.add(1)), { isolation: 'serializable', retries: 2 });
        await outcome(
          pool.transaction((tx) => tx.query(table.add(1, 100)).then(() => Promise.reject(MISTAKE))),
        );
        for (const [, run] of rig.routes()) {
          for (const end of [dialect.commit, dialect.rollback]) {
            await pool.use(async (lease) => {
              for (const text of [...dialect.begin({}), table.addText(1), end]) await run(lease, text);
            });
          }
        }
        return (await pool.query(table.read(1))).rows[0]?.n;
      };
      const seen = await rig.succeeds(
        'the test',
        pool.transaction(underTest, { ambient: true, rollback: true }),
      );
      assert.deepEqual(await table.contents(), { 1: 0, 2: 0 }, 'the wrong work was committed');
      assert.equal(
        seen,
        1 + rig.routes().length,
        "the code's own commits and rollbacks had the wrong effect",
      );
    }),
  ],
);
