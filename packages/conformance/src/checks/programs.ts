import assert from 'node:assert/strict';
import type { Pool, Queryable, QueryResult, Sql } from '@pool/core';
import { check, topic } from '../check.js';
import type { Playground } from '../harness.js';
import { codeOf, outcome, times } from '../outcome.js';
import type { Rig } from '../rig.js';
import { seededRandom } from '../seeded-random.js';

/** `CONFORMANCE_SEEDS=20` tries more programs than a usual run has time for. */
const SEEDS = Number(process.env.CONFORMANCE_SEEDS ?? 3);
const STEPS = 60;
const BURST = 8;

type Step =
  | { readonly kind: 'migration'; readonly text: string }
  | { readonly kind: 'calls' | 'lease' | 'commit' | 'rollback'; readonly queries: readonly Sql[] };

/** The two ways to borrow that are compared. */
type Borrower = Pick<Pool, 'transaction'> & {
  query(query: Sql): Promise<QueryResult>;
  use<T>(work: (lease: Queryable) => Promise<T>): Promise<T>;
};

function randomProgram({ migrations, reads, writes, sessionStatements }: Playground, seed: number): Step[] {
  const random = seededRandom(seed);
  const pick = <T>(items: readonly T[]) => items[random(items.length)] as T;
  const some = (count: number, from: Playground['reads']) => times(count, () => pick(from)(1 + random(5)));
  return times(STEPS, (): Step => {
    const kind = pick([
      'migration',
      'calls',
      'calls',
      'calls',
      'lease',
      'lease',
      'commit',
      'rollback',
    ] as const);
    if (kind === 'migration') return { kind, text: pick(migrations) };
    // Only reads are made side by side, since the order of writes would be left to chance.
    if (kind === 'calls') return { kind, queries: random(2) ? some(BURST, reads) : some(1, writes) };
    return { kind, queries: some(1 + random(4), [...reads, ...writes, ...sessionStatements]) };
  });
}

/** Gives each borrow a connection that nobody has used, and prepares nothing. */
function onNewConnections(observer: Pool): Borrower {
  const use: Borrower['use'] = async (work) => {
    observer.softEvict();
    const lease = await observer.acquire();
    return work(lease).finally(() => lease.evict());
  };
  return {
    use,
    query: (query) => use((lease) => lease.query(query)),
    transaction: (work, options) => use((lease) => lease.transaction(work, options)),
  };
}

async function answer(from: Pick<Borrower, 'query'>, query: Sql): Promise<unknown> {
  const result = await outcome(from.query(query));
  if (!result.ok) return codeOf(result.error);
  const { rows, rowCount, columns, insertId } = result.value;
  return { rows: rows.map((row) => ({ ...row })), rowCount, columns, insertId };
}

async function runStep(rig: Rig, borrower: Borrower, step: Step): Promise<unknown[]> {
  if (step.kind === 'migration') return [(await outcome(rig.observer.query(step.text))).ok];
  if (step.kind === 'calls') return Promise.all(step.queries.map((query) => answer(borrower, query)));
  const answers: unknown[] = [];
  const work = async (session: Queryable) => {
    for (const query of step.queries) answers.push(await answer(session, query));
  };
  const ended = await outcome(
    step.kind === 'lease'
      ? borrower.use(work)
      : borrower.transaction(work, { rollback: step.kind === 'rollback' }),
  );
  return [...answers, ended.ok || codeOf(ended.error)];
}

async function runProgram(rig: Rig, borrower: Borrower, program: readonly Step[]) {
  const { create, drop, tables } = rig.harness.playground;
  await rig.outside([...drop, ...create]);
  const answers = [];
  for (const step of program) answers.push(await runStep(rig, borrower, step));
  const stored: Record<string, string[]> = {};
  for (const table of tables) {
    const { rows } = await rig.observer.query(`select * from ${table}`);
    stored[table] = rows.map((row) => JSON.stringify(row)).sort();
  }
  return { answers, stored };
}

const textOf = (pool: Pool, query: Sql | undefined) => (query ? pool.compile(query).text : 'its end');

export const programChecks = topic(
  'random programs',
  ['driver.queries', 'harness.playground'],
  [
    check('results and stored rows are as on a new connection for each borrow', [], async (rig) => {
      rig.defer(() => rig.outside(rig.harness.playground.drop));
      for (let seed = 1; seed <= SEEDS; seed++) {
        const program = randomProgram(rig.harness.playground, seed);
        const pool = rig.pool({ max: 1 + (seed % 2) });
        const pooled = await runProgram(rig, pool, program);
        await pool.close();
        const fresh = await runProgram(rig, onNewConnections(rig.observer), program);
        for (const [at, step] of program.entries()) {
          for (const [call, expected] of (fresh.answers[at] ?? []).entries()) {
            const found = pooled.answers[at]?.[call];
            const what = step.kind === 'migration' ? step.text : textOf(pool, step.queries[call]);
            const both = `${JSON.stringify(found)} on the pool, ${JSON.stringify(expected)} on a new connection`;
            assert.deepEqual(found, expected, `seed ${seed}, step ${at} (${step.kind}), ${what}: ${both}`);
          }
        }
        assert.deepEqual(
          pooled.stored,
          fresh.stored,
          `seed ${seed}: the stored rows differ from those on a new connection`,
        );
      }
    }),
  ],
);
