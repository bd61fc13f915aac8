import assert from 'node:assert/strict';
import { inspect } from 'node:util';
import { sql, type Pool, type QueryResult, type Sql } from '@pool/core';
import { earnBatching, NoBatchFormed, onFreshPools } from '../batches.js';
import { check, topic } from '../check.js';
import { codeOf, outcome, times } from '../outcome.js';
import type { Rig } from '../rig.js';
import { seededRandom } from '../seeded-random.js';
import type { Table } from '../table.js';

const SEEDS = [1, 2, 3];
const ROUNDS = 12;
const CALLS = 30;
const MAX = 3;

/**
 * A random workload whose answers do not depend on timing: each round changes the table, and then
 * makes many reads at once. A read that is aborted, or whose connection is killed, is asked again.
 */
class Workload {
  readonly #rig: Rig;
  readonly #pool: Pool;
  readonly #table: Table;
  readonly #random: (below: number) => number;
  readonly #reads: ((id: number) => Sql)[];
  #kills = 0;

  constructor(rig: Rig, pool: Pool, table: Table, seed: number) {
    this.#rig = rig;
    this.#pool = pool;
    this.#table = table;
    this.#random = seededRandom(seed);
    this.#reads = [
      (id) => table.read(id),
      (id) => sql`select * from ${table.ref} where id >= ${id} order by id`,
      (id) => sql`select count(*) as found, max(n) as most from ${table.ref} where id < ${id}`,
      (id) => sql`select n, id from ${table.ref} where id <> ${id} order by id desc`,
    ];
  }

  /** Some of the reads, for the pool to measure. The others earn their place during the run. */
  warmUps(): (() => Promise<QueryResult>)[] {
    return this.#reads.slice(0, 2).map((read) => () => this.#pool.query(read(1)));
  }

  async round(number: number): Promise<unknown[]> {
    const change = await this.#change(number);
    const kills = this.#random(4) === 0 && 'kill' in this.#rig.harness;
    const victim = kills ? await this.#rig.nextSession(this.#pool) : undefined;
    if (kills) this.#kills++;
    const calls = times(CALLS, () => this.#call());
    const [answers] = await Promise.all([Promise.all(calls), victim === undefined ? 0 : this.#kill(victim)]);
    // The next change is a write, which could not be asked again.
    if (kills) await this.#awaitHealthyConnections();
    return [change, ...answers];
  }

  async #kill(victim: number | string): Promise<void> {
    // An abort may have closed the connection first.
    await outcome(this.#rig.harness.kill(victim));
  }

  async #awaitHealthyConnections(): Promise<void> {
    this.#pool.configure({ aliveBypassWindowMs: 0 });
    await this.#rig.fill(this.#pool, MAX);
    this.#pool.configure({ aliveBypassWindowMs: 500 });
  }

  async #change(round: number): Promise<unknown> {
    const [pool, table, id] = [this.#pool, this.#table, 1 + this.#random(5)];
    const kind = this.#random(6);
    if (kind === 0) return table.drop().then(() => table.create(`added_${round} int`));
    const write = kind < 3 ? table.insert(id, round) : table.add(id, round);
    const result = await outcome(kind === 5 ? pool.transaction((tx) => tx.query(write)) : pool.query(write));
    return result.ok ? result.value.rowCount : codeOf(result.error);
  }

  async #call(): Promise<unknown> {
    const [kind, id] = [this.#random(40), 1 + this.#random(5)];
    const read = this.#reads[this.#random(this.#reads.length)]?.(id);
    const query = kind < 4 || !read ? this.#table.fragileRead(kind === 0 ? 2 : 1) : read;
    const controller = new AbortController();
    if (kind === 4) queueMicrotask(() => controller.abort());
    if (kind === 5) setImmediate(() => controller.abort());

    for (let signal: AbortSignal | undefined = controller.signal, losses = 0; ; signal = undefined) {
      const result = await outcome(
        kind === 6 ? this.#pool.transaction((tx) => tx.query(query)) : this.#pool.query(query, { signal }),
      );
      if (result.ok) return [result.value.rowCount, result.value.rows];
      if (signal?.aborted && result.error === signal.reason) continue;
      if (!this.#rig.isLoss(result.error) || ++losses > this.#kills) return codeOf(result.error) ?? 'failed';
    }
  }
}

async function answers(rig: Rig, seed: number, features: boolean): Promise<unknown[][]> {
  const pool = rig.pool({ max: MAX, statementCache: features, readBatching: features });
  const workload = new Workload(rig, pool, await rig.table(), seed);
  const batching = features && rig.driver().queries?.batches !== undefined;
  if (batching) await earnBatching(pool, workload.warmUps());
  const { batches } = pool.stats();
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) rounds.push(await workload.round(round));
  await pool.close();
  if (!features) assert.equal(pool.stats().batches, 0, 'readBatching: false is ignored');
  if (batching && pool.stats().batches === batches)
    throw new NoBatchFormed('no batch formed in the workload');
  return rounds;
}

export const differentialChecks = topic(
  'statement cache and read batching',
  ['driver.queries'],
  [
    check('random workloads get the same answers with both on as with both off', [], async (rig) => {
      for (const seed of SEEDS) {
        const [on, off] = [
          await onFreshPools(rig, () => answers(rig, seed, true)),
          await answers(rig, seed, false),
        ];
        for (const [round, calls] of on.entries()) {
          for (const [call, answer] of calls.entries()) {
            const expected = off[round]?.[call];
            const both = `${inspect(answer, { depth: 3 })} with both on, ${inspect(expected, { depth: 3 })} with both off`;
            assert.deepEqual(answer, expected, `seed ${seed}, round ${round}, call ${call}: ${both}`);
          }
        }
      }
    }),
  ],
);
