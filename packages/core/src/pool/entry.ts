import type { EvictReason } from '../events.js';

/** Who has a lent entry. Only a plain lease can be a leak. */
export type Holder = 'lease' | 'long-lived' | 'leaked' | 'query';

export interface CallSite {
  stack?: string;
}

/** What the pool asks of the layer above, which knows what runs on a connection. */
export interface SessionView {
  /** Whether the server owes an answer. */
  awaitsReply(): boolean;
  /** Whether something runs that the server should be told to stop when the connection is closed. */
  needsCancel(): boolean;
  /** About how large the statements are that await a reply. It walks their values, so ask seldom. */
  bytesUnderWay(): number;
  /** A count that grows whenever the borrower does anything. */
  activity(): number;
  describe(): { lastStatement: string | undefined; inTransaction: boolean };
  /** A statement has failed that the layer above did not send itself. */
  statementFailed(error: unknown): void;
  /** The pool has taken the connection back. With an error, calls that are under way get that. */
  revoke(error?: Error): void;
}

const MAX_JITTER = 0.25;
export const SHORTEST_JITTER_FACTOR = 1 - MAX_JITTER;

class PoolEntry {
  readonly id: number;
  readonly connection: unknown;
  readonly session: SessionView;
  /** Shortens lifetime and keepalive period, so that connections born together are not due together. */
  readonly jitterFactor: number;
  /** `reserved` is out of the borrowers' reach: being set up, probed, cleaned or passed on. */
  state: 'reserved' | 'idle' | 'lent' | 'closed' = 'reserved';
  /** Goes up when a borrow ends. A lease is valid only while this matches its own number. */
  turn = 0;
  holder: Holder = 'lease';
  lowPriority = false;
  callSite: CallSite | undefined = undefined;
  /** Set on an entry that must close when it next comes free. */
  evictReason: EvictReason | undefined = undefined;
  /** Why the connection is unusable. */
  failure: unknown = undefined;
  bornAt = NaN;
  /** When the borrower's own clock started: at its call, or after a suspension. */
  askedAt = NaN;
  lentAt = NaN;
  idleSince = NaN;
  /** When the connection last gave a sign of life; -Infinity has it probed before its next use. */
  aliveAt = NaN;

  constructor(id: number, connection: unknown, random: number, attach: (entry: Entry) => SessionView) {
    this.id = id;
    this.connection = connection;
    this.jitterFactor = 1 - MAX_JITTER * random;
    this.session = attach(this);
  }

  /** A method, because the answer changes across awaits. */
  isClosed(): boolean {
    return this.state === 'closed';
  }

  /** False while it is being set up, and for good if that fails. */
  hasOpened(): boolean {
    return !Number.isNaN(this.bornAt);
  }

  /** For the bag alone, which keeps its lists in step. */
  moveTo(state: PoolEntry['state']): void {
    this.state = state;
  }

  opened(now: number): void {
    this.bornAt = this.idleSince = now;
  }

  lent(holder: Holder, askedAt: number, now: number, callSite: CallSite | undefined): void {
    this.holder = holder;
    this.askedAt = askedAt;
    this.lentAt = now;
    this.callSite = callSite;
  }

  setLowPriority(low: boolean): void {
    this.lowPriority = low;
  }

  heldAs(holder: 'long-lived' | 'leaked'): void {
    if (this.holder === 'lease') this.holder = holder;
  }

  returned(): void {
    this.turn++;
  }

  cameFree(now: number): void {
    this.idleSince = now;
  }

  answered(now: number): void {
    this.aliveAt = now;
  }

  suspect(): void {
    this.aliveAt = -Infinity;
  }

  /** Has it closed when it next comes free. The first reason stands. */
  retire(reason: EvictReason): void {
    this.evictReason ??= reason;
  }

  /** Like `retire`, but this reason overrides any other. */
  condemn(reason: EvictReason, failure: unknown): void {
    this.evictReason = reason;
    this.failure ??= failure;
  }
}

/** One physical connection and what the pool knows of it. Only its own methods change it. */
export type Entry = Readonly<PoolEntry>;
export const Entry: new (...args: ConstructorParameters<typeof PoolEntry>) => Entry = PoolEntry;
