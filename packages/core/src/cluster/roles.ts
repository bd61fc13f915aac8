import { ignore, PoolError } from '../errors.js';
import { detached } from '../time/context.js';
import type { Limits } from './limits.js';
import { ANSWER_TIMEOUT_MS, type Member } from './member.js';

const SEARCH_INTERVAL_MS = 250;

/** Knows which member is the primary, and follows a promotion. It never promotes anything itself. */
export class Roles<H> {
  primary: Member<H>;
  replicas: readonly Member<H>[];
  promotions = 0;
  /** The primary has no connection, or has just lost one: a call might wait on it in vain. */
  inDoubt = true;

  readonly #deposed = new Set<Member<H>>();
  /** One for each caller that waits for the primary, aborted when another member takes its place. */
  readonly #waits = new Set<AbortController>();
  #searching = false;
  #wasDemoted = false;

  constructor(primary: Member<H>, replicas: readonly Member<H>[]) {
    this.primary = primary;
    this.replicas = replicas;
    for (const member of [primary, ...replicas]) {
      member.pool.on('connectFailed', () => this.#doubt(member, true));
      member.pool.on('evict', ({ reason }) => this.#doubt(member, reason === 'read-only'));
    }
  }

  /** The member that has the caller's ambient transaction. It stays there through a promotion. */
  ambient(): Member<H> | undefined {
    if (this.primary.internals.inAmbientTransaction()) return this.primary;
    for (const member of this.#deposed) if (member.internals.inAmbientTransaction()) return member;
    return undefined;
  }

  /** A former primary that takes writes, or a replica that has begun to, has a history of its own. */
  isRival(member: Member<H>): boolean {
    const { answer } = member;
    if (answer === undefined || answer.readOnly) return false;
    if (answer.server !== '' && answer.server === this.primary.answer?.server) return false;
    return member.wasReadOnly || this.#deposed.has(member);
  }

  /** Waits until the primary, whichever member that is by then, can lend a connection. */
  async reach(limits: Limits): Promise<void> {
    for (;;) {
      const { signal, timeoutMs, priority } = limits();
      signal?.throwIfAborted();
      const { primary } = this;
      const wait = new AbortController();
      const abort = () => wait.abort(signal?.reason);
      signal?.addEventListener('abort', abort);
      this.#waits.add(wait);
      try {
        (await primary.pool.acquire({ signal: wait.signal, timeoutMs, priority })).release();
        if (primary !== this.primary) continue;
        this.inDoubt = false;
        return;
      } catch (error) {
        if (primary === this.primary) throw error;
      } finally {
        this.#waits.delete(wait);
        signal?.removeEventListener('abort', abort);
      }
    }
  }

  /** Passes on the error of a call on the primary. A refused write may mean that it is the primary no more. */
  readonly rethrow = (error: unknown): never => {
    if (this.primary.internals.driver.errors?.classify(error) === 'read-only')
      this.#doubt(this.primary, true);
    throw error;
  };

  /** A member has answered, or failed to. */
  heard(member: Member<H>): void {
    if (member !== this.primary) return;
    const isDemoted = member.answer?.readOnly === true;
    // Its address may lead to the new primary by now, but its open connections do not.
    if (isDemoted && !this.#wasDemoted) member.pool.softEvict();
    this.#wasDemoted = isDemoted;
    if (isDemoted) this.#doubt(member, true);
  }

  /** Looks for a promoted member, and goes on looking while callers wait for a primary that is gone. */
  #search(): void {
    if (this.#searching || this.replicas.length === 0) return;
    this.#searching = true;
    void detached(async () => {
      await this.#elect();
      this.primary.internals.clock.after(SEARCH_INTERVAL_MS, () => {
        this.#searching = false;
        if (this.#waits.size > 0 && this.#isVacant()) this.#search();
      });
    });
  }

  #doubt(member: Member<H>, search: boolean): void {
    if (member !== this.primary) return;
    this.inDoubt = true;
    if (search) this.#search();
  }

  #isVacant(): boolean {
    const { unreachable, answer } = this.primary;
    return unreachable || answer?.readOnly === true;
  }

  async #elect(): Promise<void> {
    const { primary, replicas } = this;
    await Promise.all([primary, ...replicas].map((member) => member.refresh()));
    if (!this.#isVacant()) return;
    const verdicts = await Promise.all(replicas.map((member) => this.#isPromoted(member)));
    const [successor, ...others] = replicas.filter((_, at) => verdicts[at]);
    // Between two servers that both take writes, a wrong choice would lose some.
    if (successor === undefined || others.length > 0 || !this.#isVacant()) return;

    this.#deposed.add(primary).delete(successor);
    primary.wasReadOnly = primary.answer?.readOnly === true;
    this.replicas = replicas.map((member) => (member === successor ? primary : member));
    this.primary = successor;
    this.promotions++;
    for (const wait of this.#waits) wait.abort();
    // If the old primary came back, it would confirm their writes, and nobody would ever read them.
    const message = `"${successor.pool.name}" has become the primary. Nothing was sent: make the call again.`;
    primary.internals.rejectWaiting(
      new PoolError('POOL_CONNECT_FAILED', message, { pool: primary.pool.name }),
    );
  }

  /** Taking writes is no proof by itself: a MySQL replica may have been left without `read_only`. */
  async #isPromoted(member: Member<H>): Promise<boolean> {
    if (member.down || member.answer?.readOnly !== false) return false;
    if (member.wasReadOnly) return true;
    const positions = member.internals.driver.replication?.positions;
    // A former primary that has merely come back lacks the writes of its successor.
    if (positions === undefined || this.#deposed.has(member)) return false;
    const asked = member.internals.ask((connection) => positions.isPromoted(connection), ANSWER_TIMEOUT_MS);
    return (await asked.catch(ignore)) === true;
  }
}
