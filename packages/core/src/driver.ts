import type { Dialect } from './queries/dialect.js';
import type { StatementTraits } from './queries/classify.js';

/**
 * What the pool needs to know about one kind of connection. `name`, `connect`, `validate` and `close`
 * make a working pool; every other member is a capability that the pool uses when it is there.
 * Deadlines, retries and counting are the pool's job, so any call may hang without harm.
 *
 * `C` is the physical connection, and `H` is what a borrower sees as `lease.connection`.
 */
export interface Driver<C, H = C> {
  readonly name: string;
  /** Opens a connection. When `signal` aborts, drop the socket and reject. */
  connect(signal: AbortSignal): Promise<C>;
  /** Rejects if the connection is dead. */
  validate(connection: C, signal: AbortSignal): Promise<void>;
  close(connection: C): Promise<void>;

  /** Drops the link at once, failing whatever runs on it. Used where `close` would hang or has. */
  destroy?(connection: C): void;
  /** Called once per connection, to report what happens outside the pool's own calls. */
  watch?(connection: C, watcher: ConnectionWatcher): void;
  /** Stops the connection from keeping the process alive. The pool does that while it has work. */
  unref?(connection: C): void;
  /** Says what an error means for the pool, or `undefined` for an ordinary one. */
  classify?(error: unknown): ErrorKind | undefined;
  /** True if each connect fetches its credentials anew, so that a refusal is worth one more try. */
  readonly refreshesCredentials?: boolean;
  /** Builds `lease.connection` for one borrow. Without it, borrowers get the connection itself. */
  expose?(connection: C, borrow: Borrow): H;

  /** With `query`, enables `query`, `sql` and `transaction` on pools and leases. */
  readonly dialect?: Dialect;
  /** Runs one request. The pool sends no other request on the connection until this one settles. */
  query?(connection: C, request: QueryRequest): Promise<QueryResult>;
  /**
   * Sends several reads at once and gives their results in order. The server must be made to refuse
   * any write, because after a failure the pool runs every one of them again, alone. A member should
   * be cut off when it has run for `limitMs`.
   */
  batch?(connection: C, requests: readonly QueryRequest[], limitMs: number): Promise<BatchOutcome>;
  /** Stops the running statement. Resolves only when the request can no longer hit a later one. */
  cancel?(connection: C, signal: AbortSignal): Promise<void>;

  /** What the connection is doing, without a round trip. */
  state?(connection: C): ConnectionState;
  /** Resolves once `state` is neither `'busy'` nor `'settling'`. Needed if it ever is. */
  settle?(connection: C): Promise<void>;
  /** A count that grows with traffic, which tells a stream that is being read from an abandoned one. */
  traffic?(connection: C): number;
  /** True if the server has reported a change to the session since the last `markClean`. */
  isDirty?(connection: C): boolean;
  /** Called after each connect or reset, once `onConnect` has run: the session is now as it should be. */
  markClean?(connection: C): void;
  /** Lists the tables and views behind which the server runs code that may change the session. */
  survey?(connection: C): Promise<OpaqueRelation[]>;
  /** Makes the session like a new one. Any transaction has been rolled back before. */
  reset?(connection: C): Promise<void>;
  /** Asks whether the server refuses writes, as a replica or a demoted primary does. */
  isReadOnly?(connection: C, signal: AbortSignal): Promise<boolean>;
}

export type ErrorKind =
  /** The connection is gone. */
  | 'lost'
  /** The server refused the login. */
  | 'credentials'
  /** A connect failure that waiting cannot cure: an unknown database, a bad certificate. */
  | 'misconfigured'
  /** A write was refused because the server, session or transaction is read-only. */
  | 'read-only'
  /** A serialization failure or a deadlock: the transaction may succeed when run again. */
  | 'conflict';

export type ConnectionState =
  | 'idle'
  | 'transaction'
  /** In a transaction that can only be rolled back. */
  | 'failed'
  /** The borrower's statement is over, but the transaction status is not known yet. */
  | 'settling'
  /** Running a statement that will end by itself. */
  | 'busy'
  /** Held by a cursor or stream, which ends only if its reader goes on. */
  | 'streaming'
  | 'dead';

export interface OpaqueRelation {
  /** Without its schema or quotes. */
  readonly name: string;
  /** The code runs only on writes, as a trigger does. */
  readonly writesOnly: boolean;
}

export interface ConnectionWatcher {
  /** The link is gone. May be called more than once. */
  lost(error: unknown): void;
  /** A statement failed. Needed only for those that run through `lease.connection`. */
  failed(error: unknown): void;
}

/** One borrow, as the handle from `expose` sees it. */
export interface Borrow {
  /** Once true, the handle must refuse work with `refusal()` and send nothing. */
  readonly ended: boolean;
  /** True when the borrower is the `onConnect` hook, whose changes are meant to last. */
  readonly isSetUp: boolean;
  refusal(): Error;
  /** Reports a statement that the handle is about to send, and gives the request to run it by. */
  announce(text: string, values?: readonly unknown[], native?: unknown): QueryRequest;
  /**
   * For servers that end a transaction on an error. Ask just before an announced statement is written,
   * if the server has no transaction open: with an error, fail the statement, or it would commit by itself.
   */
  afterRollback(request: QueryRequest): Error | undefined;
  /** For a borrow of one statement, once that is answered: the error to give if it left a transaction open. */
  leftOpen(): Error | undefined;
  /** Reports use whose effect on the session is unknown. */
  markDirty(): void;
  /** Reports that the connection must not be lent again. */
  discard(): void;
  /** Registers the undoing of a client-side change, such as a listener. */
  onEnd(undo: () => void): void;
}

/** SQL text and what is known of it. A text that repeats keeps its object, so it can key a WeakMap. */
export interface Statement extends StatementTraits {
  readonly text: string;
}

export interface QueryRequest {
  readonly statement: Statement;
  readonly values: readonly unknown[] | undefined;
  /** From a drop-in pool: the driver's own query options, asking for the driver's own result. */
  readonly native: unknown;
  /** The statement repeats, the session is unchanged, and the user allows a statement cache. */
  readonly prepare: boolean;
  /** `reset` will be the next call, so it may be sent along with this statement. */
  readonly resetFollows: boolean;
  /** It was made inside `transaction()`, and must never run outside one. */
  readonly inTransaction: boolean;
}

export interface QueryResult<Row = Record<string, unknown>> {
  rows: Row[];
  /** Rows returned or, for a write, rows affected. */
  rowCount: number;
}

/** Every result, or the position of the read that failed. */
export type BatchOutcome = QueryResult[] | { readonly failedAt: number };
