import assert from 'node:assert/strict';
import type { PoolOptions } from '@pool/core';
import { check, topic } from '../check.js';
import { outcome } from '../outcome.js';
import type { Rig } from '../rig.js';
import { firstState, observe } from '../session.js';
import { RUNS_UNTIL_HOT } from '../table.js';

const ROUNDS = 10;

async function assertOneRoundTripEach(rig: Rig, options: PoolOptions): Promise<void> {
  const table = await rig.table();
  const pool = rig.pool({ max: 1, aliveBypassWindowMs: 60_000, ...options });
  // A driver that cannot send a reset along with other work may spend round trips on one after a write.
  const ridesAlong =
    rig.driver().session?.resetInBackground !== undefined && !rig.harness.resetTakesRoundTrip;
  const second = ridesAlong ? table.add(1) : table.read(1);
  const threeStatements = async () => {
    await pool.query(table.read(1));
    await pool.query(second);
    await pool.use((lease) => lease.query(table.read(2)));
    await pool.use(() => undefined);
  };
  for (let run = 0; run < RUNS_UNTIL_HOT; run++) await threeStatements();
  const before = rig.proxy.roundTrips;
  for (let run = 0; run < ROUNDS; run++) await threeStatements();
  const spent = rig.proxy.roundTrips - before;
  // The last reset has no statement to travel with.
  const allowed = (rig.harness.checksAfterLease ? 4 : 3) * ROUNDS + 1;
  assert.ok(spent <= allowed, `${spent} round trips for ${3 * ROUNDS} statements`);
  assert.equal(pool.stats().created, 1, 'a reset cost a connection');
}

export const resetChecks = topic(
  'reset',
  ['driver.queries'],
  [
    check('a borrow costs one round trip per statement, and no more', ['harness.url'], (rig) =>
      assertOneRoundTripEach(rig, {}),
    ),

    check('a set-up hook adds no round trip to a borrow', ['harness.url', 'harness.sessionStates'], (rig) =>
      assertOneRoundTripEach(rig, { onConnect: (session) => session.query(firstState(rig).set) }),
    ),

    check(
      "it keeps the connection, and onConnect's effects",
      ['driver.session', 'harness.sessionStates'],
      async (rig) => {
        const states = rig.harness.sessionStates.filter(({ undo }, at) => at === 0 || undo !== undefined);
        for (const state of states) {
          const unset = await rig.observer.use((lease) => observe(lease, state));
          const pool = rig.pool({
            max: 1,
            sessionReset: 'always',
            onConnect: (session) => session.query(state.set),
          });
          const look = () => pool.use((lease) => observe(lease, state));
          const set = await look();
          assert.notEqual(set, unset, `onConnect made no ${state.name}`);
          assert.deepEqual(
            [await look(), await look()],
            [set, set],
            `a reset undid onConnect's ${state.name}`,
          );
          assert.equal(pool.stats().created, 1, `a reset cost a connection, with onConnect's ${state.name}`);
          const { undo } = state;
          if (undo !== undefined) await pool.use((lease) => lease.query(undo));
          assert.equal(await look(), set, `a borrower undid onConnect's ${state.name} for the next`);
          await pool.close();
        }
      },
    ),

    check(
      'a connection whose reset fails is destroyed',
      ['driver.session', 'harness.url', 'harness.sessionStates'],
      async (rig) => {
        const pool = rig.pool({ max: 1 });
        await pool.use(async (lease) => {
          await lease.query(firstState(rig).set);
          rig.proxy.loseNextReply();
        });
        await rig.eventually('the connection is closed', () => pool.stats().evicted === 1);
        await rig.nextSession(pool);
      },
    ),

    check(
      'nobody gets ahead of a reset that is late',
      ['driver.session', 'harness.url', 'harness.sessionStates'],
      async (rig) => {
        const state = firstState(rig);
        const pool = rig.pool({ max: 1 });
        const look = () => pool.use((lease) => observe(lease, state));
        const clean = await look();
        rig.proxy.delay(20);
        for (const [route, run] of rig.routes()) {
          const change = () => outcome(pool.use((lease) => run(lease, state.set)));
          const [, first, , , second] = await Promise.all([change(), look(), change(), change(), look()]);
          assert.deepEqual(
            [first, second],
            [clean, clean],
            `state set through ${route} reached the next borrower`,
          );
        }
      },
    ),
  ],
);
