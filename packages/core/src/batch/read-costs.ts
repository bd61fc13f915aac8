import type { Environment } from '../environment.js';
import type { Bag } from '../pool/bag.js';
import type { Connector } from '../pool/connector.js';
import type { ReadTimer } from '../session/pool-calls.js';
import type { Request } from '../session/request.js';
import { isPlainRead, type Statement } from '../sql/statement.js';

/** What a whole batch is expected to take, on top of the round trip. */
const BUDGET_MS = 10;
/** Quick runs alone that a read must show: when it is new, after a slow run, and after several. */
const QUICK_RUNS = { first: 3, perSlowRun: 50, most: 200 };
/** Each batch that a statement stalls in a row doubles that, up to this many times. */
const MOST_STALLS = 7;
const STALLS_EXPIRE_MS = 10_000;

interface Record {
  /** Recent time per run, alone or as its share of a batch. */
  costMs: number;
  /** Quick runs alone that are still needed before it is batched. */
  runsToGo: number;
  stalls: number;
  stalledAt: number;
}

/** The state of the process when a read or a batch was sent. */
export interface Start {
  readonly at: number;
  readonly idleMs: number;
  readonly finished: number;
}

/** Measures which reads are quick enough to share a batch. */
export class ReadCosts implements ReadTimer {
  readonly #env: Environment;
  readonly #bag: Bag;
  readonly #connector: Connector;
  readonly #records = new WeakMap<Statement, Record>();
  #quickestMs = Infinity;
  #finished = 0;

  constructor(env: Environment, bag: Bag, connector: Connector) {
    this.#env = env;
    this.#bag = bag;
    this.#connector = connector;
  }

  get budgetMs(): number {
    // Both figures are at least one round trip, so the smaller is the closer estimate of it.
    return BUDGET_MS + 2 * Math.min(this.#quickestMs, this.#connector.quickestConnectMs / 2);
  }

  /** Infinite for a statement that is not known to be a quick read. */
  costOf(statement: Statement): number {
    const record = this.#records.get(statement);
    return record?.runsToGo === 0 ? record.costMs : Infinity;
  }

  start(at: number): Start {
    return { at, idleMs: this.#env.clock.idleMs(), finished: this.#finished };
  }

  time({ statement }: Request, now: number): (() => void) | undefined {
    if (!isPlainRead(statement) || !statement.single) return undefined;
    const start = this.start(now);
    return () => {
      const tookMs = this.#serverTime(start);
      this.#quickestMs = Math.min(this.#quickestMs, tookMs);
      if (!statement.repeats) return;
      const record = this.#recordOf(statement);
      if (tookMs > this.budgetMs) return penalise(record);
      record.costMs += (tookMs - record.costMs) / 4;
      if (record.runsToGo > 0) record.runsToGo--;
    };
  }

  ranTogether(requests: readonly Request[], start: Start): void {
    const tookMs = this.#serverTime(start);
    const shareMs = tookMs / requests.length;
    const records = requests.map(({ statement }) => this.#recordOf(statement));
    // Which member was slow is not known; running alone will show it.
    if (tookMs > 3 * this.budgetMs) new Set(records).forEach(penalise);
    else for (const record of records) record.costMs += (shareMs - record.costMs) / 4;
  }

  heldUpBatch(statement: Statement): void {
    const record = this.#recordOf(statement);
    const now = this.#env.clock.now();
    record.stalls = now - record.stalledAt < STALLS_EXPIRE_MS ? Math.min(record.stalls + 1, MOST_STALLS) : 0;
    record.stalledAt = now;
    record.runsToGo = QUICK_RUNS.most * 2 ** record.stalls;
  }

  #recordOf(statement: Statement): Record {
    let record = this.#records.get(statement);
    if (record === undefined) {
      record = { costMs: 0, runsToGo: QUICK_RUNS.first, stalls: 0, stalledAt: -Infinity };
      this.#records.set(statement, record);
    }
    return record;
  }

  /**
   * A late answer may only have waited for a busy event loop. The server took long if the loop was
   * idle meanwhile, or if other connections went round several times.
   */
  #serverTime(start: Start): number {
    const { clock } = this.#env;
    const elapsedMs = clock.now() - start.at;
    const overtakenBy = this.#finished++ - start.finished;
    if (elapsedMs <= BUDGET_MS || overtakenBy > 4 * this.#bag.entries.size) return elapsedMs;
    return Math.max(clock.idleMs() - start.idleMs, BUDGET_MS / 4);
  }
}

function penalise(record: Record): void {
  if (record.runsToGo < QUICK_RUNS.most) record.runsToGo += QUICK_RUNS.perSlowRun;
}
