import type { Engine } from '../engine.js';
import type { Request } from './request.js';
import type { TrackedStatement } from './statements.js';

/** What a whole batch is expected to take, on top of the round trip. */
const BUDGET_MS = 10;
/** Quick runs alone that earn a statement its way back after a slow one, and after several. */
const PROBATION = { perSlowRun: 50, most: 200 };
/** Each batch that a statement breaks in a row doubles its probation. */
const MOST_STRIKES = 7;
const STRIKES_EXPIRE_MS = 10_000;

/** The state of the process when a read or a batch was sent. */
export interface Start {
  readonly at: number;
  readonly idleMs: number;
  readonly finished: number;
}

/** Measures which reads are quick enough to share a batch. */
export class Pace {
  readonly #engine: Engine;
  #quickestMs = Infinity;
  #finished = 0;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  get budgetMs(): number {
    // Both figures are at least one round trip, so the smaller is the closer estimate of it.
    return BUDGET_MS + 2 * Math.min(this.#quickestMs, this.#engine.connector.quickestConnectMs / 2);
  }

  start(at: number): Start {
    return { at, idleMs: this.#engine.clock.idleMs(), finished: this.#finished };
  }

  ranAlone(statement: TrackedStatement, start: Start): void {
    const tookMs = this.#serverTime(start);
    this.#quickestMs = Math.min(this.#quickestMs, tookMs);
    if (tookMs <= this.budgetMs) {
      statement.costMs += (tookMs - statement.costMs) / 4;
      if (statement.probation > 0) statement.probation--;
    } else if (statement.seenBefore) {
      penalise(statement);
    }
  }

  ranTogether(requests: readonly Request[], start: Start): void {
    const tookMs = this.#serverTime(start);
    // Which member was slow is not known; running alone will show it.
    if (tookMs > 3 * this.budgetMs) return statementsOf(requests).forEach(penalise);
    const shareMs = tookMs / requests.length;
    for (const { statement } of requests) statement.costMs += (shareMs - statement.costMs) / 4;
  }

  brokeBatch(suspects: readonly Request[], now: number): void {
    for (const statement of statementsOf(suspects)) {
      const again = now - statement.struckAt < STRIKES_EXPIRE_MS;
      statement.strikes = again ? Math.min(statement.strikes + 1, MOST_STRIKES) : 0;
      statement.struckAt = now;
      statement.probation = PROBATION.most * 2 ** statement.strikes;
    }
  }

  /**
   * A late answer may only have waited for a busy event loop. The server took long if the loop was
   * idle meanwhile, or if other connections went round several times.
   */
  #serverTime(start: Start): number {
    const { bag, clock } = this.#engine;
    const elapsedMs = clock.now() - start.at;
    const overtakenBy = this.#finished++ - start.finished;
    if (elapsedMs <= BUDGET_MS || overtakenBy > 4 * bag.entries.size) return elapsedMs;
    return Math.max(clock.idleMs() - start.idleMs, BUDGET_MS / 4);
  }
}

function penalise(statement: TrackedStatement): void {
  if (statement.probation < PROBATION.most) statement.probation += PROBATION.perSlowRun;
}

function statementsOf(requests: readonly Request[]): Set<TrackedStatement> {
  return new Set(requests.map((request) => request.statement));
}
