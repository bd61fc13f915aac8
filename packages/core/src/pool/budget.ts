import { PoolError } from '../errors.js';
import type { Budget, BudgetStats } from '../options.js';
import { checkCallOptions } from '../resolve-options.js';
import type { IdleWatcher } from './bag.js';
import type { Entry } from './entry.js';

/** A connection that has waiters of its own is kept this long, so that reconnecting does not crowd out work. */
const SHORTEST_TENURE_MS = 100;
/** A pool that has a fair share already may take only a connection that has been idle this long. */
const SPARE_AFTER_MS = 1000;
/** If every connection falls silent, all pools have asked about theirs within this time, in at least this many turns. */
const ALL_QUESTIONS_MS = 3000;
const FEWEST_TURNS = 30;

/** A pool, as its budget sees it. */
export interface BudgetMember {
  now(): number;
  /** Whether it has callers that want another connection. */
  isShort(): boolean;
  /** Opens connections for its callers, as far as `take` allows. */
  grow(): void;
  closeIdle(entry: Entry): void;
}

/** Caps the connections of many pools together. Pass it to each as `budget`. */
export function createBudget(options: { max: number | string }): Budget {
  const { max } = checkCallOptions('budget', options) as { max?: number };
  if (max === undefined) throw new PoolError('POOL_INVALID_OPTION', 'createBudget needs the option "max".');
  return new SharedBudget(max);
}

/** No operation looks at more than the budget's own connections, however many pools there are. */
export class SharedBudget implements Budget {
  readonly #slots: Slots;

  constructor(max: number) {
    this.#slots = new Slots(max);
  }

  stats(): BudgetStats {
    const { max, used, waiting } = this.#slots;
    return { max, used, waitingPools: waiting };
  }

  join(member: BudgetMember): BudgetShare {
    return new BudgetShare(this.#slots, member);
  }
}

class Slots {
  readonly max: number;
  used = 0;
  /** Slots whose connections are closing. */
  returning = 0;
  /** Pools that wait for a slot, by how many they hold and then in order of arrival. */
  readonly #queues: Set<BudgetShare>[] = [];
  readonly #queueOf = new Map<BudgetShare, Set<BudgetShare>>();
  /** Longest idle first. */
  readonly idle = new Map<Entry, BudgetShare>();
  /** The pool that is being offered a free slot. */
  offeredTo: BudgetShare | undefined;
  /** Settles when the next connection for a question may be opened. */
  questions: Promise<unknown> = Promise.resolve();

  constructor(max: number) {
    this.max = max;
  }

  get waiting(): number {
    return this.#queueOf.size;
  }

  /** How many pools wait that hold no more slots than this. */
  waitingWithAtMost(held: number): number {
    return this.#queues.slice(0, held + 1).reduce((sum, queue) => sum + queue.size, 0);
  }

  isWaiting(share: BudgetShare): boolean {
    return this.#queueOf.has(share);
  }

  wait(share: BudgetShare): void {
    while (this.#queues.length <= share.held) this.#queues.push(new Set());
    const queue = this.#queues[share.held] as Set<BudgetShare>;
    if (this.#queueOf.get(share) !== queue) this.stopWaiting(share);
    this.#queueOf.set(share, queue.add(share));
  }

  stopWaiting(share: BudgetShare): void {
    this.#queueOf.get(share)?.delete(share);
    this.#queueOf.delete(share);
  }

  /** The pool whose turn it is. */
  first(): BudgetShare | undefined {
    if (this.#queueOf.size === 0) return undefined;
    for (const queue of this.#queues) {
      for (const share of queue) {
        if (share.member.isShort()) return share;
        this.stopWaiting(share);
      }
    }
    return undefined;
  }

  offerFreeSlots(): void {
    for (let share; this.used < this.max && (share = this.first());) {
      share.stopWaiting();
      const before = this.used;
      this.offeredTo = share;
      share.member.grow();
      this.offeredTo = undefined;
      // It is backing off after a failure, and will ask again.
      if (this.used === before) share.stopWaiting();
    }
  }
}

/** One pool's part in a budget. */
export class BudgetShare implements IdleWatcher {
  readonly member: BudgetMember;
  /** Slots of connections that are opening or open. */
  held = 0;
  readonly #slots: Slots;

  constructor(slots: Slots, member: BudgetMember) {
    this.#slots = slots;
    this.member = member;
  }

  get isWaiting(): boolean {
    return this.#slots.isWaiting(this);
  }

  /** Takes a slot for a connect. If there is none and callers wait, it queues for one and has one freed. */
  take(): boolean {
    const slots = this.#slots;
    if (slots.used < slots.max && (slots.offeredTo === this || slots.first() === undefined)) {
      slots.offeredTo = undefined;
      slots.used++;
      this.held++;
      return true;
    }
    if (!this.member.isShort()) return false;
    slots.wait(this);
    if (slots.returning < this.#claims()) this.#freeIdleSlot();
    return false;
  }

  /** A connection has started to close, or its connect has failed. `returned` follows. */
  returning(): void {
    this.held--;
    if (this.isWaiting) this.#slots.wait(this);
    this.#slots.returning++;
  }

  returned(): void {
    this.#slots.returning--;
    this.#slots.used--;
    this.#slots.offerFreeSlots();
  }

  stopWaiting(): void {
    this.#slots.stopWaiting(this);
  }

  /** Whether a connection that has come free should be closed, to give a needier pool its slot. */
  mustYield(entry: Entry, now: number, hasWaiters: boolean): boolean {
    const slots = this.#slots;
    if (slots.waiting === 0 || (hasWaiters && now - entry.bornAt < SHORTEST_TENURE_MS)) return false;
    const needy = slots.first();
    if (needy === undefined || needy === this || slots.returning >= needy.#claims()) return false;
    return needy.held === 0 || this.held > needy.held + 1;
  }

  /** Spaces out the extra connections that the pools open for a question, so that they do not add up. */
  async inTurn<T>(ask: () => Promise<T>, pause: (ms: number) => Promise<void>): Promise<T> {
    const pauseMs = ALL_QUESTIONS_MS / Math.max(this.#slots.max, FEWEST_TURNS);
    const answer = this.#slots.questions.then(ask);
    this.#slots.questions = this.#slots.questions.then(() =>
      Promise.race([Promise.allSettled([answer]), pause(pauseMs)]),
    );
    return await answer;
  }

  cameIdle(entry: Entry): void {
    // One that is back from a probe keeps its place.
    this.#slots.idle.set(entry, this);
  }

  taken(entry: Entry): void {
    this.#slots.idle.delete(entry);
  }

  /** How many waiting pools have a claim as good as this one's. */
  #claims(): number {
    return this.#slots.waitingWithAtMost(this.held);
  }

  #freeIdleSlot(): void {
    const now = this.member.now();
    for (const [entry, owner] of this.#slots.idle) {
      if (owner === this || entry.state !== 'idle') continue;
      if (this.held === 0 || owner.held > this.held + 1 || now - entry.idleSince >= SPARE_AFTER_MS)
        return owner.member.closeIdle(entry);
    }
  }
}
