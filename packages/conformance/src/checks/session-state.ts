import assert from 'node:assert/strict';
import type { Lease } from '@pool/core';
import { check, topic, type Check } from '../check.js';
import type { SessionState } from '../harness.js';
import { codeOf, outcome } from '../outcome.js';
import type { Rig } from '../rig.js';

async function observe(lease: Lease, state: SessionState): Promise<string> {
  const result = await outcome(lease.query(state.observe));
  return result.ok ? JSON.stringify(result.value.rows) : `fails with ${String(codeOf(result.error))}`;
}

async function assertDoesNotLeak(rig: Rig, state: SessionState): Promise<void> {
  const pool = rig.pool({ max: 1 });
  const look = () => pool.use((lease) => observe(lease, state));
  const clean = await look();
  for (const [route, run] of rig.routes()) {
    if (state.nativeOnly && route !== 'lease.connection') continue;
    await pool.use(async (lease) => {
      await run(lease, state.set);
      assert.notEqual(
        await observe(lease, state),
        clean,
        `the harness cannot see what it set through ${route}`,
      );
    });
    assert.equal(await look(), clean, `state set through ${route} reached the next borrower`);
    // Again, unobserved: it may have been the observing that made the pool reset the session.
    await pool.use((lease) => run(lease, state.set));
    assert.equal(await look(), clean, `state set through ${route} reached the next borrower`);
  }
  const direct = await outcome(pool.query(state.set));
  if (!direct.ok && !state.nativeOnly) assert.equal(codeOf(direct.error), 'POOL_SESSION_STATEMENT');
  assert.equal(await look(), clean, 'state set through pool.query reached the next borrower');
}

function firstState(rig: Rig): SessionState {
  return rig.harness.sessionStates[0] ?? assert.fail('this check needs harness.sessionStates');
}

export function sessionStateChecks(states: readonly SessionState[]): Check[] {
  return topic(
    'session state',
    ['driver.query', 'harness.sessionStates'],
    [
      ...states.map((state) =>
        check(`the next borrower sees no ${state.name}`, state.nativeOnly ? ['harness.native'] : [], (rig) =>
          assertDoesNotLeak(rig, state),
        ),
      ),

      check("a reset keeps the connection, and onConnect's effects", ['driver.reset'], async (rig) => {
        const state = firstState(rig);
        const unset = await rig.pool().use((lease) => observe(lease, state));
        const pool = rig.pool({
          max: 1,
          sessionReset: 'always',
          onConnect: (session) => session.query(state.set),
        });
        const look = () => pool.use((lease) => observe(lease, state));
        const set = await look();
        assert.notEqual(set, unset, 'onConnect had no effect');
        assert.deepEqual([await look(), await look()], [set, set], "a reset undid onConnect's work");
        assert.ok(pool.stats().resets >= 2, 'nothing was reset');
        assert.equal(pool.stats().created, 1, 'a reset cost a connection');
      }),

      check("onConnect's own changes do not make a session dirty", ['driver.reset'], async (rig) => {
        const pool = rig.pool({ max: 1, onConnect: (session) => session.query(firstState(rig).set) });
        for (let run = 0; run < 3; run++) await pool.query('select 1 as n');
        assert.equal(pool.stats().resets, 0, 'a clean session was reset');
      }),

      check('a connection whose reset fails is destroyed', ['driver.reset', 'harness.url'], async (rig) => {
        const pool = rig.pool({ max: 1 });
        await pool.use(async (lease) => {
          await lease.query(firstState(rig).set);
          rig.proxy.loseNextReply();
        });
        await rig.nextSession(pool);
        assert.equal(pool.stats().evicted, 1, 'the connection was kept');
      }),
    ],
  );
}
