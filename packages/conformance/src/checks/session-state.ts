import assert from 'node:assert/strict';
import type { Pool } from '@pool/core';
import { check, topic, type Check } from '../check.js';
import type { HiddenChange, SessionState } from '../harness.js';
import { HiddenCounter } from '../hidden-counter.js';
import { codeOf, outcome, times } from '../outcome.js';
import type { Rig } from '../rig.js';
import { observe } from '../session.js';
import { RUNS_UNTIL_HOT } from '../table.js';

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

/** The statement is hot, and has shown nothing, by the time that another client puts code behind it. */
async function assertHiddenChangeDoesNotLeak(rig: Rig, at: number): Promise<void> {
  const change = rig.harness.hiddenChanges((await rig.table()).name)[at];
  assert.ok(change);
  const { statement } = change;
  rig.defer(() => rig.outside(change.drop ?? []));
  await rig.outside(change.create ?? []);
  const pool = rig.pool({ max: 1 });
  const look = () => pool.use((lease) => observe(lease, change));
  const clean = await look();
  for (let run = 0; run < RUNS_UNTIL_HOT; run++) await pool.query(statement);
  await rig.outside(change.plant);

  const ways: Record<string, () => Promise<unknown>> = {
    'pool.query': () => pool.query(statement),
    'a transaction': () => pool.transaction((tx) => tx.query(statement)),
  };
  for (const [route, run] of rig.routes()) ways[route] = () => pool.use((lease) => run(lease, statement));
  for (const [way, run] of Object.entries(ways)) {
    await run();
    assert.equal(await look(), clean, `a change through ${way} reached the next borrower`);
    const [, waiting] = await Promise.all([run(), look()]);
    assert.equal(waiting, clean, `a change through ${way} reached the next borrower, who was waiting`);
  }
  const seen = await pool.use((lease) => lease.query(statement).then(() => observe(lease, change)));
  assert.notEqual(seen, clean, 'the harness cannot see the change');
}

/** The second statement's rows, or the code of the first error. */
async function answerTo(
  session: Pick<Pool, 'query'>,
  [first, second]: readonly [string, string],
): Promise<string> {
  const result = await outcome(session.query(first).then(() => session.query(second)));
  return result.ok ? JSON.stringify(result.value.rows) : String(codeOf(result.error));
}

async function answersToIdioms(rig: Rig, sessionReset: 'auto' | 'never') {
  const answers = [];
  for (const idiom of rig.harness.sessionIdioms) {
    const pool = rig.pool({ max: 1, sessionReset });
    const [stock, id] = await pool.use(async (lease) => {
      const both = [await answerTo(lease, idiom), await rig.harness.sessionId(lease)] as const;
      lease.evict();
      return both;
    });
    // Its locks go only when the server has ended the session.
    if ('isOpen' in rig.harness) await rig.sessionsEnd([id]);
    assert.match(stock, /^\[/, `"${idiom.join('; ')}" fails even on a lease`);
    answers.push({ idiom: idiom.join('; '), stock, ours: await answerTo(pool, idiom) });
    await pool.close();
  }
  return answers;
}

export function sessionStateChecks(
  states: readonly SessionState[],
  changes: readonly HiddenChange[],
): Check[] {
  return topic(
    'session state',
    ['driver.queries'],
    [
      ...states.map((state) =>
        check(`the next borrower sees no ${state.name}`, state.nativeOnly ? ['harness.native'] : [], (rig) =>
          assertDoesNotLeak(rig, state),
        ),
      ),

      ...changes.map(({ name }, at) =>
        check(`nothing is left of a change hidden in ${name}`, [], (rig) =>
          assertHiddenChangeDoesNotLeak(rig, at),
        ),
      ),

      check(
        'two calls on the pool that need one session work, or fail loudly',
        ['harness.sessionIdioms'],
        async (rig) => {
          for (const { idiom, stock, ours } of await answersToIdioms(rig, 'auto'))
            if (ours !== 'POOL_SESSION_STATEMENT')
              assert.equal(ours, stock, `"${idiom}" gave another answer`);
        },
      ),

      check(
        "under sessionReset: 'never', calls share a session as on a stock pool",
        ['harness.sessionIdioms'],
        async (rig) => {
          for (const { idiom, stock, ours } of await answersToIdioms(rig, 'never'))
            assert.equal(ours, stock, `"${idiom}" gave another answer`);
        },
      ),

      check(
        'a SELECT that writes out of sight is stored once for each call',
        ['harness.hiddenWrites'],
        async (rig) => {
          const counter = await HiddenCounter.start(rig, rig.pool({ max: 2 }));
          for (const text of rig.harness.hiddenWrites.reads)
            await rig.succeeds('the calls', Promise.all(times(100, () => counter.add(text))));
          await counter.assertEachRanOnce();
        },
      ),
    ],
  );
}
