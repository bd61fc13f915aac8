import type { BatchCapability } from '../driver.js';
import type { Environment } from '../environment.js';
import type { ConnectionPool } from '../pool/connection-pool.js';
import type { Entry } from '../pool/entry.js';
import type { Waiter } from '../pool/waiter.js';
import { Request } from '../session/request.js';
import { Session } from '../session/session.js';
import { detached } from '../time/context.js';
import { sleep } from '../time/deadline.js';
import { Batch } from './batch.js';
import type { ReadCosts } from './read-costs.js';

const MOST_MEMBERS = 128;
/** A batch that has run this long, beyond what it was expected to take, is held up by one of its members. */
const STALLED_MS = 100;
const CANCEL_AGAIN_MS = 100;

type Parts = Pick<ConnectionPool, 'bag' | 'line' | 'lender' | 'closer' | 'heartbeat'>;

/**
 * Sends the quick reads whose turn it is together, as one borrow. Nobody is overtaken. Each member runs
 * once: only those that the server skipped or rolled back go back to the queue, to run alone.
 */
export class Batcher {
  readonly #env: Environment;
  readonly #pool: Parts;
  readonly #batches: BatchCapability<unknown>;
  readonly #costs: ReadCosts;
  readonly #inFlight = new Set<Batch>();

  constructor(env: Environment, pool: Parts, batches: BatchCapability<unknown>, costs: ReadCosts) {
    this.#env = env;
    this.#pool = pool;
    this.#batches = batches;
    this.#costs = costs;
    pool.heartbeat.onBeat(() => this.#review());
  }

  /** Returns false, having done nothing, unless at least the next two waiters can share the entry. */
  serve(entry: Entry, now: number): boolean {
    const { clock, counters, events, observer } = this.#env;
    const { bag, line, heartbeat } = this.#pool;
    const members = this.#gather(entry);
    if (members.length < 2) return false;

    const session = Session.of(entry);
    const sentAt = events.wantsQueries ? clock.now() : undefined;
    const requests = members.map((member) => {
      const request = member.purpose as Request;
      request.waitMs = Math.max(0, now - member.since.at);
      request.sentAt = sentAt;
      if (session.looksChanged) request.prepare = false;
      session.noteStatement(request.statement);
      line.endWait(member, now);
      return request;
    });
    if (entry.state !== 'lent') bag.markLent(entry);
    entry.lent('query', now, now, undefined);
    counters.batchedReads += members.length;
    counters.batches++;
    observer?.batched?.(members.length);
    events.emit('batch', { size: members.length });
    const batch = new Batch(session, members, requests, heartbeat.awakeMs);
    this.#inFlight.add(batch);
    void detached(() => this.#run(batch));
    return true;
  }

  #gather(entry: Entry): Waiter[] {
    const { normal, next } = this.#pool.line;
    const members: Waiter[] = [];
    if (next?.queue !== normal || normal.size < 2) return members;
    const direction = next === normal.first ? 'next' : 'previous';
    let budgetMs = this.#costs.budgetMs;
    for (
      let waiter: Waiter | undefined = next;
      waiter && members.length < MOST_MEMBERS;
      waiter = waiter[direction]
    ) {
      const request = waiter.purpose;
      if (!(request instanceof Request) || request.alone) break;
      budgetMs -= this.#costs.costOf(request.statement);
      if (budgetMs < 0 || !this.#batches.accepts(entry.connection, request)) break;
      members.push(waiter);
    }
    return members;
  }

  async #run(batch: Batch): Promise<void> {
    const { lender } = this.#pool;
    const { session, requests } = batch;
    const { entry } = session;
    const start = this.#costs.start(entry.lentAt);
    try {
      // The driver is called once the pool has finished the change that led here.
      await Promise.resolve();
      await this.#batches.run(entry.connection, requests, batch);
      const left = batch.unanswered();
      if (left.length > 0) this.#runAlone(left);
      else if (batch.cancelling === undefined) this.#costs.ranTogether(requests, start);
    } catch (error) {
      session.statementFailed(error);
      for (const member of batch.unanswered()) member.fail(error);
    }
    batch.running = false;
    this.#inFlight.delete(batch);
    // Callers that come straight back then leave together again, and not the first of them alone.
    await (batch.cancelling ?? new Promise((resolve) => process.nextTick(resolve)));
    lender.endLease(entry);
    if (!entry.isClosed()) session.release();
  }

  #runAlone(members: Waiter[]): void {
    const { lender, line } = this.#pool;
    for (const member of members) (member.purpose as Request).alone = true;
    // Under overload they were gathered newest first.
    line.normal.restore(members.sort((a, b) => a.since.at - b.since.at));
    lender.supply();
  }

  #review(): void {
    const { config } = this.#env;
    const { closer, heartbeat } = this.#pool;
    for (const batch of this.#inFlight) {
      const ageMs = heartbeat.awakeMs - batch.sentAwakeMs;
      if (ageMs >= STALLED_MS + 4 * this.#costs.budgetMs) batch.cancelling ??= this.#free(batch);
      if (ageMs > config.queryTimeoutMs) {
        for (const member of batch.unanswered())
          if (member.options?.timeoutMs === undefined) member.fail(this.#env.queryTimedOut('queryTimeoutMs'));
      }
      // With no caller left, a batch that no cancel can stop is not worth its slot.
      if (ageMs > config.validationTimeoutMs && batch.unanswered().length === 0)
        closer.close(batch.session.entry, 'cancel-failed');
    }
  }

  /** Cancels whichever member holds up the rest. The server rolls that back, and it runs again alone. */
  async #free(batch: Batch): Promise<void> {
    const { entry } = batch.session;
    try {
      while (batch.running && !entry.isClosed()) {
        await this.#pool.closer.cancel(entry);
        if (this.#inFlight.has(batch)) await sleep(this.#env.clock, CANCEL_AGAIN_MS);
      }
    } catch {
      // The members wait, as a slow statement is never cut off. But the cancel may yet arrive.
      entry.retire('cancel-failed');
    }
    const slow = batch.requests[batch.members.findIndex((member) => member !== undefined)];
    if (slow !== undefined) this.#costs.heldUpBatch(slow.statement);
  }
}
