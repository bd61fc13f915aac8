import { PoolError } from '../errors.js';
import { History } from './history.js';
import type { Answer, Member } from './member.js';

/** The position of a server that keeps none. A read after it goes to the primary. */
export const NO_POSITION = 'primary';

/** While reads go on, no server's last answer gets older than this. */
export const REFRESH_MS = 1000;
/** Bounds how long a replica that has stopped can hide the writes of other processes. */
const LONGEST_TRUST_MS = 5000;

export interface FreshnessOptions {
  /** Accepts data that is this much older than the primary's, in place of the cluster's own writes. */
  maxLagMs?: number;
  /** From `position()`, in any process: the read sees every write from before it. */
  after?: string;
}

/** A read's demands, fixed at the moment of its call. */
export interface Demand<H> extends FreshnessOptions {
  readonly calledAt: number;
  readonly primary: Member<H>;
  readonly acknowledged: number;
  readonly questions: number;
}

/** The positions that a replica must have, or what to do if they are not known. */
export type Need = readonly string[] | 'ask' | 'primary';

/** Works out from the primary's answers how far a replica must have come for a read. */
export class Freshness {
  readonly history = new History();

  /** `'ask'` means that a newer answer from the primary is needed. Throws if it lacks the writes of `after`. */
  needOf<H>(demand: Demand<H>): Need {
    const { primary, maxLagMs, after } = demand;
    const positions = primary.internals.driver.replication?.positions;
    if (after === NO_POSITION) return 'primary';
    if (positions === undefined) return after === undefined && maxLagMs ? [] : 'primary';
    if (after === undefined) return maxLagMs === Infinity ? [] : this.#withoutAfter(demand);

    const { written = '', applied = '', question = 0 } = primary.answer ?? {};
    const isDirect = positions.includes(written, after);
    if (isDirect || positions.includes(applied, after)) {
      const need = this.#withoutAfter(demand);
      // Only the new primary can tell that a position has survived a failover, so replicas must match it.
      return typeof need === 'string' ? need : [...need, isDirect ? after : written];
    }
    if (question <= demand.questions) return 'ask';
    const message =
      'the primary is not known to have the writes of the position in "after". A failover may have lost ' +
      'them, or it is not a position of this database. Read without it to accept what the primary has.';
    throw new PoolError('POOL_POSITION_LOST', message, { pool: primary.pool.name });
  }

  #withoutAfter<H>(demand: Demand<H>): Need {
    const { primary, maxLagMs } = demand;
    const { answer } = primary;
    const need = answer && !answer.readOnly ? this.#fromAnswer(demand, answer) : 'ask';
    // Asking a primary that is down or demoted at every read would only add a wait.
    if (need === 'ask' && !primary.down && answer?.readOnly !== true) return need;
    // Often enough that there is an answer of nearly the age that the read accepts.
    primary.refreshIfOlder(Math.min(REFRESH_MS, (maxLagMs || Infinity) / 4));
    return need === 'ask' ? 'primary' : need;
  }

  #fromAnswer<H>({ primary, maxLagMs, calledAt, acknowledged, questions }: Demand<H>, answer: Answer): Need {
    if (answer.written === undefined) return 'primary';
    if (maxLagMs === Infinity) return [];
    if (maxLagMs === 0) return answer.question > questions ? [answer.written] : 'ask';
    if (maxLagMs !== undefined) {
      const written = this.history.since(calledAt - maxLagMs, answer)?.written;
      return written === undefined ? 'ask' : [written];
    }
    const isRecent = primary.down || calledAt - answer.askedAt < LONGEST_TRUST_MS;
    return isRecent && answer.acknowledged >= acknowledged ? [answer.written] : 'ask';
  }
}
