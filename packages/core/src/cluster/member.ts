import type { ServerPosition } from '../driver.js';
import { internalsOf, type PoolInternals } from '../pool-internals.js';
import type { Pool } from '../pool.js';
import type { Lease } from '../session/queryable.js';
import { detached } from '../time/context.js';

/** How long a server may take to answer the cluster, or to lend it a connection, before it is passed over. */
export const ANSWER_TIMEOUT_MS = 1000;

export interface Answer extends ServerPosition {
  /** When the question was put. The answer holds every commit that was confirmed by then. */
  readonly askedAt: number;
  /** How many statements the pool had acknowledged by then. */
  readonly acknowledged: number;
  /** Counts the member's questions, which the clock may be too coarse to put in order. */
  readonly question: number;
}

/** One pool of a cluster, and what its server last said. */
export class Member<H = unknown> {
  readonly pool: Pool<H>;
  readonly internals: PoolInternals;
  /** The newest answer. It is kept while the server is down. */
  answer: Answer | undefined;
  /** The last question went unanswered. */
  down = false;
  error: unknown;
  /** A connect has failed since the last answer, so the server is not merely busy. */
  unreachable = false;
  wasReadOnly = false;
  /** It lags by more than a read would wait, so no read waits for it until it has caught up. */
  behind = false;
  /** Reads that are on their way to it or running, and all that it has been given. */
  load = 0;
  reads = 0;
  /** Statements that have ended on this pool. Any of them may have written. */
  acknowledged = 0;
  questions = 0;
  askedAt = -Infinity;

  readonly #onAnswer: (member: Member<H>) => void;
  /** An open connection stays with its server, and that server's position never goes back meanwhile. */
  readonly #servers = new WeakMap<object, string>();
  #asking: Promise<void> | undefined;
  #compared = new Map<string, boolean>();

  constructor(pool: Pool<H>, onAnswer: (member: Member<H>) => void) {
    this.pool = pool;
    this.internals = internalsOf(pool);
    this.#onAnswer = onAnswer;
    this.internals.onAcknowledged(() => this.acknowledged++);
    pool.on('connectFailed', ({ error }) => {
      if (this.internals.driver.errors?.classify(error) !== 'too-many-connections') this.unreachable = true;
    });
  }

  /** Asks the server where it is, or joins the question that is under way. Never rejects. */
  refresh(): Promise<void> {
    return (this.#asking ??= detached(() => this.#ask()));
  }

  refreshIfOlder(ageMs: number): void {
    if (this.internals.clock.now() - this.askedAt >= ageMs) void this.refresh();
  }

  /** Whether the newest answer shows all of these positions. */
  has(positions: readonly string[]): boolean {
    const applied = this.answer?.applied;
    return positions.every((position) => {
      if (applied === undefined) return false;
      let included = this.#compared.get(position);
      if (included === undefined) {
        included = this.internals.driver.replication?.positions?.includes(applied, position) ?? false;
        if (this.#compared.size < 64) this.#compared.set(position, included);
      }
      return included;
    });
  }

  /** True if each transaction on the lease may reach another server, as behind a transaction pooler. */
  isShared(lease: Lease<H>): boolean {
    return this.internals.driver.session?.isShared?.(this.internals.connectionOf(lease)) ?? false;
  }

  /** Whether the lease is known to lead to the server that gave the newest answer. */
  knows(lease: Lease<H>): boolean {
    const server = this.#servers.get(this.internals.connectionOf(lease) as object);
    return server !== undefined && server === this.answer?.server;
  }

  /** Asks over the lease's own connection. */
  readOn(lease: Lease<H>, signal: AbortSignal): Promise<Answer> {
    return this.#read(this.internals.connectionOf(lease), signal);
  }

  async #ask(): Promise<void> {
    this.askedAt = this.internals.clock.now();
    const read = (connection: unknown, signal: AbortSignal) => this.#read(connection, signal);
    await this.internals.ask(read, ANSWER_TIMEOUT_MS).catch((error: unknown) => this.failed(error));
    this.#asking = undefined;
    this.#onAnswer(this);
  }

  failed(error: unknown): void {
    this.down = true;
    this.error = error;
  }

  async #read(connection: unknown, signal: AbortSignal): Promise<Answer> {
    const { driver, clock } = this.internals;
    const asked = { askedAt: clock.now(), acknowledged: this.acknowledged, question: ++this.questions };
    const position = await (driver.replication?.positions?.read(connection, this.answer) ??
      this.#readRole(connection, signal));
    const answer = { ...position, ...asked };
    this.#servers.set(connection as object, answer.server);
    if (answer.question > (this.answer?.question ?? 0)) {
      this.answer = answer;
      this.#compared = new Map();
      this.down = this.unreachable = false;
      this.error = undefined;
      this.wasReadOnly ||= answer.readOnly;
    }
    return answer;
  }

  async #readRole(connection: unknown, signal: AbortSignal): Promise<ServerPosition> {
    const { driver } = this.internals;
    const asked = driver.replication?.isReadOnly(connection, signal) ?? driver.validate(connection, signal);
    return { server: '', readOnly: (await asked) === true, written: undefined, applied: undefined };
  }
}
