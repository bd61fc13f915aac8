import type { Dialect } from './sql/dialect.js';
import type { Statement } from './sql/statement.js';

/**
 * What the pool needs to know about one kind of connection. `name`, `connect`, `validate` and `close`
 * make a working pool, and each further member adds a capability. Deadlines, retries and counting are the
 * pool's job, so any call may hang without harm.
 *
 * `C` is the physical connection, and `H` is what a borrower sees as `lease.connection`.
 */
export interface Driver<C, H = C> {
  readonly name: string;
  /** Opens a connection. When `signal` aborts, drop the socket and reject. */
  connect(signal: AbortSignal, context: ConnectContext): Promise<C>;
  /** Rejects if the connection is dead. */
  validate(connection: C, signal: AbortSignal): Promise<void>;
  close(connection: C): Promise<void>;

  /** Builds `lease.connection` for one borrow. Without it, borrowers get the connection itself. */
  expose?(connection: C, borrow: Borrow): H;
  /**
   * The handle's methods that give a promise when called with a text and no callback. A transaction behind
   * another's COMMIT holds such calls back, so that it can still move to another connection.
   */
  readonly queryMethods?: readonly string[];
  readonly errors?: ErrorCapability;
  readonly link?: LinkCapability<C>;
  readonly queries?: QueryCapability<C>;
  readonly status?: StatusCapability<C>;
  readonly session?: SessionCapability<C>;
  readonly replication?: ReplicationCapability<C>;
}

/** What lies between the pool and the server. `'auto'` leaves it to the driver to find out. */
export type Pooler = 'auto' | 'none' | 'session' | 'transaction';

export type SessionReset = 'auto' | 'always' | 'never';

/** The pool's options that a connection needs to know. */
export interface ConnectContext {
  /** For the server's list of sessions, unless the user has named the application. */
  readonly poolName: string;
  readonly pooler: Pooler;
  readonly sessionReset: SessionReset;
  /** False if the driver may not prepare even its own statements. */
  readonly statementCache: boolean;
}

export interface ErrorCapability {
  /** Says what an error means for the pool, or `undefined` for an ordinary one. */
  classify(error: unknown): ErrorKind | undefined;
  /** True if each connect fetches its credentials anew, so that a refusal is worth one more try. */
  readonly refreshesCredentials?: boolean;
}

export type ErrorKind =
  /** The connection is gone. */
  | 'lost'
  /** The server refused the login. */
  | 'credentials'
  /** A connect failure that waiting cannot cure: an unknown database, a bad certificate. */
  | 'misconfigured'
  /** The server, or the login, has all the connections that it may have. */
  | 'too-many-connections'
  /** A write was refused because the server, session or transaction is read-only. */
  | 'read-only'
  /** A serialization failure or a deadlock: the transaction may succeed when run again. */
  | 'conflict';

/** The socket under a connection. */
export interface LinkCapability<C> {
  /** Drops the link at once, failing whatever runs on it. Used where `close` would hang or has. */
  destroy(connection: C): void;
  /** Called once per connection, to report what happens outside the pool's own calls. */
  watch?(connection: C, watcher: ConnectionWatcher): void;
  /** Stops the connection from keeping the process alive. The pool does that while it has work. */
  unref?(connection: C): void;
  /** A count that grows with the bytes sent and received. It tells a silent connection from a working one. */
  traffic?(connection: C): number;
  /** The server's own id for the connection, if it is known. Shown in reports. */
  serverId?(connection: C): number | string | undefined;
  /**
   * Asks over `other`, a new connection, whether the server is still working on a statement of the silent
   * one. False if that session is gone, idle or stuck on its socket. `undefined` if there is no telling.
   */
  isRunning?(silent: C, other: C): Promise<boolean | undefined>;
}

export interface ConnectionWatcher {
  /** The link is gone. May be called more than once. */
  lost(error: unknown): void;
  /** A statement failed that neither `queries` ran nor `borrow.finished` reported. */
  failed(error: unknown): void;
  /** A reset from `resetInBackground` failed. The pool closes the connection. */
  resetFailed(error: unknown): void;
  /** The connection works, but should be replaced when it next comes free. */
  retire(): void;
}

/** Enables `query`, `sql` and `transaction` on pools and leases. */
export interface QueryCapability<C> {
  readonly dialect: Dialect;
  /**
   * Runs one request. The pool sends no other on the connection until this one settles. Read the values
   * before returning if the connection is idle, and never send again what may have taken effect.
   */
  run(connection: C, request: QueryRequest): Promise<QueryResult>;
  /** Stops the running statement. Resolves only when the request can no longer hit a later one. */
  cancel?(connection: C, signal: AbortSignal): Promise<void>;
  /**
   * Gives the rows of one request in chunks, reading no further than one chunk ahead. If the reader leaves
   * early, the pool calls `return()`, which should leave the connection ready for a next statement. While
   * that or a `next()` is pending, the pool may call `cancel`.
   */
  stream?(connection: C, request: QueryRequest): AsyncIterable<readonly unknown[]>;
  readonly batches?: BatchCapability<C>;
  readonly pipelining?: PipeliningCapability<C>;
}

export interface QueryRequest {
  readonly statement: Statement;
  readonly values: readonly unknown[] | undefined;
  /** From a drop-in pool: the driver's own query options, asking for the driver's own result. */
  readonly native: unknown;
  /** The statement repeats, this borrow has shown no change to the session, and the user allows a cache. */
  readonly prepare: boolean;
  /** It is the last of its borrow, and the pool will then ask for a reset, which may be sent along. */
  readonly resetFollows: boolean;
  /** It was made inside `transaction()`, and must never run outside one. */
  readonly inTransaction: boolean;
  /** In a batch: the settings of this member alone. Elsewhere they come through `session.applySettings`. */
  readonly settings: SessionSettings | undefined;
  /** In a batch: runs `work` in the async context of this member's caller, where a tracer expects it. */
  inCaller<T>(work: () => T): T;
}

export interface QueryResult<Row = Record<string, unknown>> {
  rows: Row[];
  /** Rows returned or, for a write, rows affected. */
  rowCount: number;
  /** The names of the result's columns, in order, even if it has no rows. */
  columns: readonly string[];
  /** On MySQL and MariaDB, the first id that an insert generated. A string if a number cannot hold it. */
  insertId?: number | string;
}

/** Reads from several callers, sent in one write. Each must run once, as if it were alone in a new session. */
export interface BatchCapability<C> {
  /** Whether the request can go in a batch on this connection now. */
  accepts(connection: C, request: QueryRequest): boolean;
  /**
   * Reports each member's outcome once it is final, and resolves when the connection is at rest. A member
   * that is left unreported is run again alone, so the server must have skipped it or rolled it back. That
   * includes one that `cancel` hit, which the pool calls when a batch stalls. If `run` rejects, as for a
   * lost link, the unreported members get that error.
   */
  run(connection: C, requests: readonly QueryRequest[], report: BatchReport): Promise<void>;
}

export interface BatchReport {
  succeeded(at: number, result: QueryResult): void;
  failed(at: number, error: unknown): void;
}

/** Saves a transaction's round trips. Each member declines where the driver, server or pooler cannot take it. */
export interface PipeliningCapability<C> {
  /**
   * Takes the dialect's statements that open a transaction, and sends them ahead of whatever is sent next
   * by any route. If they fail, that must fail with their error and not run, nor may anything else before a
   * ROLLBACK. From now on `status` reads `'transaction'`. Returns false to decline.
   */
  begin(connection: C, statements: readonly string[]): boolean;
  /**
   * Like `queries.run` for a COMMIT, but the pool may lend the connection again before the answer. From now
   * on `status` reads as if it had been answered. Whatever is sent next follows it, and meets no open
   * transaction even if the COMMIT fails. Returns `undefined` to decline.
   */
  commit?(connection: C, request: QueryRequest): Promise<unknown> | undefined;
  /**
   * Whether the first statement of the next transaction may be written behind such a COMMIT. If that hangs,
   * the pool rolls this copy back and runs another elsewhere, so a rollback must undo it.
   */
  mayFollowCommit?(request: QueryRequest): boolean;
}

/** What a connection is doing. Without it, the pool sends a ROLLBACK after every borrow that ran anything. */
export interface StatusCapability<C> {
  /** Takes no round trip. A reset in the background does not count as work. */
  read(connection: C): ConnectionStatus;
  /** Resolves once `read` gives neither `'busy'` nor `'settling'`. */
  settle(connection: C): Promise<void>;
}

export type ConnectionStatus =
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

/** Names and values for one call or borrow. `null` asks for no value. */
export type SessionSettings = Readonly<Record<string, string | number | bigint | boolean | null>>;

/** What the statements of one borrow showed, from least to most. */
export type SessionUse =
  /** Only plain reads and transaction control. */
  | 'reads'
  /** Writes or unknown functions too. */
  | 'writes'
  /** A change to the session, or something that the pool could not follow. */
  | 'changes';

/** The server's state for one connection. The pool calls these only with no transaction open, unless noted. */
export interface SessionCapability<C> {
  /**
   * Makes the session like a new one, after which the pool runs `onConnect` again, unless `keepsSetUp`.
   * Resolves to `'replace'` if only a new connection will do.
   */
  reset(connection: C): Promise<'replace' | undefined>;
  /** True if a reset also brings back what `onConnect` did, so that it runs once per connection. */
  readonly keepsSetUp?: boolean;
  /** Called after each connect, and each reset that ran `onConnect` again: the session is as it should be. */
  afterSetUp?(connection: C): Promise<void> | undefined;
  /** Asked after a borrow that ran anything, unless the user wants a reset always or never. Default true. */
  needsReset?(connection: C, use: SessionUse): boolean;
  /**
   * Starts a reset, set-up included, that the next borrower need not wait for. It goes ahead of whatever is
   * sent next by any route, or by itself very soon. Nothing sent later may run unless it has succeeded.
   * Report a failure to `watcher.resetFailed`. Returns false to decline, and the pool calls `reset`.
   */
  resetInBackground?(connection: C): boolean;
  /**
   * Puts settings in force for whatever is sent from now on by any route, in place of those given before.
   * Nothing may run without them. It may be called inside a transaction, and a rollback must not undo it. At
   * the end of the borrow the pool gives `undefined`, whether or not a reset follows. Returns a promise if
   * the pool has to wait, and throws for a name that the database cannot take.
   */
  applySettings?(connection: C, settings: SessionSettings | undefined): Promise<void> | undefined;
  /** True if other clients use the server's session between transactions, as behind a transaction pooler. */
  isShared?(connection: C): boolean;
}

export interface ReplicationCapability<C> {
  /** Asks whether the server refuses writes, as a replica or a demoted primary does. */
  isReadOnly(connection: C, signal: AbortSignal): Promise<boolean>;
  /** Lets a cluster tell how far a replica has come. Without it, only reads that accept lag go there. */
  readonly positions?: PositionCapability<C>;
}

/** A position is a string that stands for a set of committed transactions. */
export interface PositionCapability<C> {
  /** May be called inside a transaction. `previous` is the last answer from this pool, of whichever server. */
  read(connection: C, previous: ServerPosition | undefined): Promise<ServerPosition>;
  /** Whether `have` is sure to hold all of `want`. `want` may be any text; if it is no position, false. */
  includes(have: string, want: string): boolean;
  /** Asked of a server that takes writes: true only if it is sure not to be somebody's replica. */
  isPromoted(connection: C): Promise<boolean>;
}

export interface ServerPosition {
  /** Tells this server from the others that the same address may lead to. */
  readonly server: string;
  readonly readOnly: boolean;
  /** Holds at least every commit that the server has confirmed. `undefined` if it keeps no positions. */
  readonly written: string | undefined;
  /** Holds at most what a statement that starts now will see. */
  readonly applied: string | undefined;
}

/** One borrow, as the handle from `expose` sees it. */
export interface Borrow {
  /** Once true, the handle must refuse work with `refusal()` and send nothing. */
  readonly ended: boolean;
  /** True when the borrower is the `onConnect` hook, whose changes are meant to last. */
  readonly isSetUp: boolean;
  refusal(): Error;
  /**
   * Reports a statement that the handle is about to send, and gives the request to run it by. Send the
   * request's text: in an ambient transaction, a BEGIN or COMMIT has become a savepoint. If this throws,
   * fail the call with that error.
   */
  announce(text: string, values?: readonly unknown[], native?: unknown): QueryRequest;
  /** Like `announce`, for a cursor, stream or COPY, to which no time limit applies. */
  announceStream(text: string): QueryRequest;
  /**
   * Reports the end of an announced statement, with its error or `undefined`, once `status` shows the outcome
   * of one that succeeded. Returns the error that its caller is to get, or `undefined`.
   */
  finished(request: QueryRequest, error: unknown, rowCount?: number): unknown;
  /**
   * For servers that end a transaction on an error. Ask just before an announced statement is written,
   * if the server has no transaction open: with an error, fail the statement, or it would commit by itself.
   */
  afterRollback(request: QueryRequest): Error | undefined;
  /** Says that this borrow stands for a query on the pool itself, and is under the same rules. */
  limitToOneStatement(): void;
  /** Reports use whose effect on the session is unknown. */
  markDirty(): void;
  /** Reports that the connection must not be lent again. */
  discard(): void;
  /** Registers the undoing of a client-side change, such as a listener. */
  onEnd(undo: () => void): void;
}
