import { PoolError } from '../errors.js';
import type { Clock } from '../time/clock.js';
import {
  Freshness,
  NO_POSITION,
  REFRESH_MS,
  type Demand,
  type FreshnessOptions,
  type Need,
} from './freshness.js';
import type { Limits } from './limits.js';
import type { Member } from './member.js';
import type { Roles } from './roles.js';

/** How often a replica is asked: while reads wait for it, and while it is behind or down. */
const POLL_MS = 1;
const RECHECK_MS = 100;
/** How often a waiting read looks at its deadline and its signal, if no answer wakes it first. */
const TICK_MS = 5;

export interface Route<H> {
  readonly replica: Member<H>;
  readonly positions: readonly string[];
}

/** Picks the replica for a read. It has no timer of its own: servers are asked only while reads come. */
export class Router<H> {
  readonly #roles: Roles<H>;
  readonly #clock: Clock;
  readonly #catchUpMs: number;
  readonly #freshness = new Freshness();
  #turn = 0;
  #news: { heard: Promise<void>; announce(): void } | undefined;

  constructor(roles: Roles<H>, clock: Clock, catchUpMs: number) {
    this.#roles = roles;
    this.#clock = clock;
    this.#catchUpMs = catchUpMs;
  }

  /** `undefined` means the primary. A replica's `load` is raised, and the caller must lower it. */
  async route(options: FreshnessOptions, limits: Limits): Promise<Route<H> | undefined> {
    const { maxLagMs, after } = options;
    const calledAt = this.#clock.now();
    const { primary } = this.#roles;
    const { acknowledged, questions } = primary;
    const demand: Demand<H> = { maxLagMs, after, calledAt, primary, acknowledged, questions };
    const { signal, timeoutMs = Infinity } = limits();
    // The other half is left for the read itself.
    const latestAt = calledAt + timeoutMs / 2;
    if (after === undefined && !this.#anyUsable()) return undefined;

    let need: Need;
    while ((need = this.#freshness.needOf(demand)) === 'ask') {
      // The primary has the cluster's own writes. That it has those of `after` must be seen.
      if (after === undefined && this.#clock.now() >= latestAt) return undefined;
      await this.#askPrimary(limits, after !== undefined);
      if (primary !== this.#roles.primary) return this.route(options, limits);
    }
    return need === 'primary' ? undefined : this.#awaitReplica(need, latestAt, signal);
  }

  /** Holds every write that was confirmed before the call, by whichever process. */
  async position(limits: Limits): Promise<string> {
    for (;;) {
      const { primary } = this.#roles;
      const { questions } = primary;
      if (primary.internals.driver.replication?.positions === undefined) return NO_POSITION;
      while (primary === this.#roles.primary && (primary.answer?.question ?? 0) <= questions) {
        await this.#askPrimary(limits, true);
      }
      if (primary !== this.#roles.primary) continue;
      return (primary.answer?.readOnly ? undefined : primary.answer?.written) ?? NO_POSITION;
    }
  }

  /** Waits a moment for the primary's next answer. If it is down, that is as long as any of its callers waits. */
  async #askPrimary(limits: Limits, isEssential: boolean): Promise<void> {
    const { primary } = this.#roles;
    if (isEssential && limits().timeoutMs === 0) {
      const message = "the primary did not give its position within the call's timeoutMs.";
      throw new PoolError('POOL_ACQUIRE_TIMEOUT', message, { pool: primary.pool.name });
    }
    if (primary.down) {
      await this.#roles.reach(limits);
      const reached = this.#roles.primary;
      await reached.refresh();
      if (reached.down) throw reached.error;
    } else {
      void primary.refresh();
      await this.#nextNews(TICK_MS);
    }
    limits().signal?.throwIfAborted();
  }

  /** A member has answered, or failed to. */
  heard(member: Member<H>): void {
    const { primary } = this.#roles;
    const { answer } = primary;
    if (answer !== undefined && !answer.readOnly) {
      const { history } = this.#freshness;
      if (member === primary) history.add(answer);
      else {
        const due = history.until(member.askedAt - this.#catchUpMs, answer)?.written;
        if (due !== undefined) member.behind = !member.has([due]);
        else if (answer.written === undefined || member.has([answer.written])) member.behind = false;
      }
    }
    this.#news?.announce();
  }

  async #awaitReplica(positions: readonly string[], latestAt: number, signal: AbortSignal | undefined) {
    const dueAt = this.#clock.now() + this.#catchUpMs;
    for (;;) {
      const replica = this.#pick(positions);
      if (replica !== undefined) return { replica, positions };
      const awaited = this.#roles.replicas.filter((member) => this.#isUsable(member) && !member.behind);
      const now = this.#clock.now();
      for (const member of awaited) {
        member.refreshIfOlder(POLL_MS);
        if (now >= dueAt) member.behind = true;
      }
      if (awaited.length === 0 || now >= Math.min(dueAt, latestAt)) return undefined;
      await this.#nextNews(POLL_MS);
      signal?.throwIfAborted();
    }
  }

  /** The least loaded of those that have the positions. Equals take turns. */
  #pick(positions: readonly string[]): Member<H> | undefined {
    const { replicas } = this.#roles;
    const first = this.#turn++;
    let best: Member<H> | undefined;
    for (let step = 0; step < replicas.length; step++) {
      const member = replicas[(first + step) % replicas.length];
      if (member === undefined || !this.#isUsable(member)) continue;
      if (member.answer === undefined || !member.has(positions)) {
        member.refreshIfOlder(member.behind ? RECHECK_MS : POLL_MS);
        continue;
      }
      member.refreshIfOlder(member.behind ? RECHECK_MS : REFRESH_MS);
      if (best === undefined || member.load < best.load) best = member;
    }
    if (best !== undefined) best.load++;
    return best;
  }

  #anyUsable(): boolean {
    return this.#roles.replicas.some((member) => this.#isUsable(member));
  }

  #isUsable(member: Member<H>): boolean {
    if (!member.down && !this.#roles.isRival(member)) return true;
    member.refreshIfOlder(RECHECK_MS);
    return false;
  }

  /** One promise and one timer for all the reads that wait. */
  #nextNews(withinMs: number): Promise<void> {
    if (this.#news !== undefined) return this.#news.heard;
    let wake: () => void;
    const heard = new Promise<void>((resolve) => (wake = resolve));
    const announce = () => {
      timer.cancel();
      this.#news = undefined;
      wake();
    };
    const timer = this.#clock.after(withinMs, announce, true);
    this.#news = { heard, announce };
    return heard;
  }
}
