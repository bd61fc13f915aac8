import type { BatchOutcome } from '../driver.js';
import type { Engine } from '../engine.js';
import type { Entry } from '../lending/entry.js';
import type { Waiter } from '../lending/waiter.js';
import { detached } from '../time/context.js';
import type { Request } from './request.js';
import { Session } from './session.js';

const MOST_MEMBERS = 128;
/** The server cuts off a member at the first limit. The pool gives up on the batch at the second. */
const MEMBER_LIMIT_MS = 100;
const BATCH_LIMIT_MS = 300;

interface Batch {
  readonly entry: Entry;
  readonly members: Waiter[];
  readonly requests: Request[];
  readonly startedAwakeMs: number;
}

/**
 * Sends the quick reads at the head of the queue together, as one borrow. Nobody is overtaken. If the
 * batch fails in any way it has had no effect, and each member runs again alone to get its own answer.
 */
export class Batcher {
  readonly #engine: Engine;
  readonly #inFlight = new Set<Batch>();

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  /** Returns false, having done nothing, unless at least the first two waiters can share the entry. */
  dispatch(entry: Entry, now: number): boolean {
    const { bag, counters, driver, events, lender, observer, pace, pulse, settings, survey } = this.#engine;
    // Members share a session, which 'always' promises that no two borrowers do.
    if (driver.batch === undefined || !settings.readBatching || settings.sessionReset === 'always')
      return false;
    if (survey.outdated) return false;
    const members: Waiter[] = [];
    const requests: Request[] = [];
    let budgetMs = pace.budgetMs;
    for (let waiter = lender.queue.first; waiter && members.length < MOST_MEMBERS; waiter = waiter.next) {
      const { request } = waiter;
      if (request === undefined) break;
      survey.review(request.statement);
      if (!isBatchable(request) || (budgetMs -= request.statement.costMs) < 0) break;
      members.push(waiter);
      requests.push(request);
    }
    if (members.length < 2) return false;

    bag.markLent(entry);
    entry.holder = 'query';
    entry.lentAt = now;
    for (const member of members) member.endWait(now);
    if (entry.keepsChanges) for (const request of requests) request.prepare = false;
    entry.session = new Session(this.#engine, entry);
    entry.session.lastStatement = requests[0]?.statement;
    counters.batchedReads += members.length;
    counters.batches++;
    observer?.batched?.(members.length);
    events.emit('batch', { size: members.length });
    const batch = { entry, members, requests, startedAwakeMs: pulse.awakeMs };
    this.#inFlight.add(batch);
    void detached(() => this.#run(batch));
    return true;
  }

  /** Frees the members of a batch that one of them, or the network, is holding up. */
  review(): void {
    const { closer, pace, pulse } = this.#engine;
    for (const batch of this.#inFlight) {
      if (pulse.awakeMs - batch.startedAwakeMs < BATCH_LIMIT_MS + 4 * pace.budgetMs) continue;
      this.#inFlight.delete(batch);
      closer.close(batch.entry, 'batch-stalled');
      this.#runAlone(batch, batch.requests);
    }
  }

  rejectAll(errorFor: () => Error): void {
    for (const { members } of this.#inFlight) for (const member of members) member.interrupt(errorFor());
    this.#inFlight.clear();
  }

  async #run(batch: Batch): Promise<void> {
    const { clock, counters, driver, faults, lender, pace } = this.#engine;
    const { entry, members, requests } = batch;
    const start = pace.start(entry.lentAt);
    let outcome: BatchOutcome | undefined;
    try {
      outcome = await driver.batch?.(entry.connection, requests, MEMBER_LIMIT_MS);
    } catch (error) {
      faults.statementFailed(entry, error);
    }
    if (!this.#inFlight.delete(batch)) return;

    if (Array.isArray(outcome)) {
      counters.acquired += members.length;
      pace.ranTogether(requests, start);
      entry.aliveAt = clock.recent();
      outcome.forEach((result, at) => members[at]?.settle(result));
      // Callers that come straight back then leave together again, and not the first of them alone.
      await new Promise((resolve) => process.nextTick(resolve));
    } else {
      this.#runAlone(
        batch,
        outcome === undefined ? [] : requests.slice(outcome.failedAt, outcome.failedAt + 1),
      );
    }
    lender.release(entry);
  }

  #runAlone({ members, requests }: Batch, suspects: Request[]): void {
    const { clock, lender, pace } = this.#engine;
    const now = clock.now();
    pace.brokeBatch(suspects, now);
    for (const request of requests) request.alone = true;
    lender.queue.restore(members.filter((member) => member.resolve !== undefined));
    lender.supply();
  }
}

function isBatchable({ statement, alone }: Request): boolean {
  return statement.kind === 'read' && statement.preparable && statement.probation === 0 && !alone;
}
