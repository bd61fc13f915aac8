import type { QueryRequest, Statement } from '@pool/core';
import { performance } from 'node:perf_hooks';
import type { Session } from '../session.js';
import { vet } from './vet.js';

/** Leave to prepare a statement. A new object makes every connection prepare it afresh. */
export interface Plan {
  readonly text: string;
  /**
   * PostgreSQL fixes a statement's parameter types when it is prepared, and keeps them after DDL: a date
   * column that became a timestamp would silently lose its time. This query over the same tables is
   * prepared and bound with it, and fails as soon as any of their columns has changed.
   */
  readonly sentinel: string | undefined;
}

const FIRST_VET_AT_RUN = 4;
/** Tables grow, so a verdict is renewed: after this many runs, and a time that doubles. */
const RUNS_BETWEEN_VETS = 200;
const VET_INTERVAL_MS = { first: 1000, longest: 60_000 };

interface Verdict {
  plan: Plan | undefined;
  runsUntilVet: number;
  intervalMs: number;
  vetAt: number;
}

/** Which statements are worth preparing and safe to prepare. One server's connections share it. */
export class Plans {
  readonly #verdicts = new WeakMap<Statement, Verdict>();

  /** May queue a vetting on the session, ahead of the request. */
  planFor(session: Session, request: QueryRequest): Plan | undefined {
    if (!request.prepare || session.cache === undefined) return undefined;
    let verdict = this.#verdicts.get(request.statement);
    if (verdict === undefined) {
      verdict = {
        plan: undefined,
        runsUntilVet: FIRST_VET_AT_RUN,
        intervalMs: VET_INTERVAL_MS.first,
        vetAt: 0,
      };
      this.#verdicts.set(request.statement, verdict);
    }
    if (--verdict.runsUntilVet <= 0 && session.state() === 'idle') this.#renew(session, request, verdict);
    return verdict.plan;
  }

  /** The plan failed where the plain statement worked. */
  revoke(statement: Statement): void {
    const verdict = this.#verdicts.get(statement);
    if (verdict === undefined) return;
    verdict.plan = undefined;
    verdict.runsUntilVet = RUNS_BETWEEN_VETS;
    verdict.intervalMs = VET_INTERVAL_MS.first;
    verdict.vetAt = 0;
  }

  #renew(session: Session, request: QueryRequest, verdict: Verdict): void {
    const now = performance.now();
    verdict.runsUntilVet = RUNS_BETWEEN_VETS;
    if (now < verdict.vetAt) return;
    verdict.vetAt = now + verdict.intervalMs;
    verdict.intervalMs = Math.min(2 * verdict.intervalMs, VET_INTERVAL_MS.longest);
    vet(session, request, (plan) => (verdict.plan = plan));
  }
}
