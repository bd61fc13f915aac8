import type { Engine } from '../engine.js';
import type { EvictReason } from '../events.js';
import type { Session } from '../queries/session.js';

/** Who has a lent entry. Only a plain lease can be a leak. */
export type Holder = 'lease' | 'long-lived' | 'leaked' | 'query';

export interface CallSite {
  stack?: string;
}

const MAX_JITTER = 0.25;
export const SHORTEST_JITTER_FACTOR = 1 - MAX_JITTER;

/** One physical connection and what the pool knows of it. */
export class Entry {
  readonly engine: Engine;
  readonly id: number;
  readonly connection: unknown;
  /** Shortens lifetime and keepalive period, so that connections born together are not due together. */
  readonly jitterFactor: number;
  /** `reserved` is out of the borrowers' reach: being set up, probed, cleaned or passed on. */
  state: 'reserved' | 'idle' | 'lent' | 'closed' = 'reserved';
  /** Goes up when a borrow ends. A lease is valid only while this matches its own number. */
  turn = 0;
  holder: Holder = 'lease';
  callSite: CallSite | undefined = undefined;
  /** What the current borrower has done; made on first use. */
  session: Session | undefined = undefined;
  /** The last run of `onConnect`, whose listeners stay until the next one. */
  setUp: Session | undefined = undefined;
  /** Set on an entry that must close when it next comes free. */
  evictReason: EvictReason | undefined = undefined;
  /** Why the connection is unusable. */
  failure: unknown = undefined;
  refusedWrite = false;
  /** A borrower may have changed the session, and no reset followed. */
  keepsChanges = false;
  bornAt = NaN;
  /** When the borrower's own clock started: at its call, or after the gate. */
  askedAt = NaN;
  lentAt = NaN;
  idleSince = NaN;
  /** When the connection last gave a sign of life; -Infinity makes it suspect. */
  aliveAt = NaN;

  constructor(engine: Engine, id: number, connection: unknown) {
    this.engine = engine;
    this.id = id;
    this.connection = connection;
    this.jitterFactor = 1 - MAX_JITTER * engine.clock.random();
  }

  /** A method, because the answer changes across awaits. */
  isClosed(): boolean {
    return this.state === 'closed';
  }
}
