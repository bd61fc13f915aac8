import type { Driver, Isolation, Queryable, Sql } from '@pool/core';

export type SessionId = number | string;

/**
 * What the suite needs to know about a driver and its database. `driver` and `sessionId` are enough to
 * start; each further member switches on the checks that need it. `H` is the type of `lease.connection`.
 */
export interface Harness<C = unknown, H = C> {
  /** Makes the driver under test. It is given `url`, or a variant with another host, password or database. */
  driver(url: string): Driver<C, H>;
  /** Asks the database which session this is. Rejects if the connection is dead. */
  sessionId(session: Queryable<H>): Promise<SessionId>;

  /** Ends a session from outside, and resolves when it can answer no more. */
  kill?(id: SessionId): Promise<unknown>;
  /** Whether the database still has this session. */
  isOpen?(id: SessionId): Promise<boolean>;

  /** `scheme://user:password@host:port/database` of a TCP server. The suite puts a fault proxy before it. */
  readonly url?: string;
  /** Like `driver`, but asks for the URL before every connect. */
  refreshingDriver?(url: () => string): Driver<C, H>;
  /** Leads to a server whose certificate must be refused. */
  readonly untrustedUrl?: string;
  /** A login that the server allows two connections at most. */
  readonly limitedUrl?: string;
  /** A second server, which nothing else uses. */
  readonly spare?: SpareServer;

  /** Runs SQL through the driver's own API, and gives the rows if there are any. */
  native?(connection: H, text: string): Promise<unknown>;
  /** Gets an object from the connection, such as a prepared statement, and gives a function that uses it. */
  derive?(connection: H): Promise<() => Promise<unknown>>;
  /** Opens a cursor or stream on a large result, and stops reading it after the first row. */
  abandonStream?(connection: H): Promise<unknown>;
  /** An event that borrowers can listen to on `lease.connection`. */
  readonly eventName?: string;

  /** A column type for 200 Unicode characters. Default `varchar(200)`. */
  readonly textType?: string;
  /** A column type for JSON. Default `textType`. */
  readonly jsonType?: string;
  /** A column type for a few bytes, which takes a Buffer. */
  readonly binaryType?: string;
  /** A query with this many rows of about 200 bytes, numbered from 1 in the column `n`. Up to a million. */
  manyRows?(count: number): string;

  /** True if the database locks single rows, and breaks a deadlock by failing one transaction. */
  readonly detectsDeadlocks?: boolean;
  /** The level of the open transaction, which has already read a table. */
  isolationOf?(transaction: Queryable<H>): Promise<Isolation>;
  /** One statement that leaves a transaction open, and is not a plain BEGIN. */
  readonly hiddenBegin?: string;
  /** Statements that make a transaction which has inserted into `table` run `text` as part of its COMMIT. */
  atCommit?(table: string, text: string): readonly string[];

  /** True if the protocol cannot send a reset along with a statement. */
  readonly resetTakesRoundTrip?: boolean;
  /** True if a borrower who comes straight after a lease must wait for the server's word that the session is clean. */
  readonly checksAfterLease?: boolean;
  /** Every kind of state that a session of this database can hold. The first must be a setting. */
  readonly sessionStates?: readonly SessionState[];
  /** Every way for code behind a table, which has the columns `id` and `n`, to change the session. */
  hiddenChanges?(table: string): readonly HiddenChange[];
  /** Pairs of statements of which the second needs the session of the first, and always gives the same rows. */
  readonly sessionIdioms?: readonly (readonly [first: string, second: string])[];
  /** A name for `settings`, and an expression that gives its value as text, or null or '' without one. */
  readonly tenant?: { readonly setting: string; readonly expression: string };
  /** SELECTs from views. `enter` sets the tenant for the session, and `read` gives it as `tenant`. */
  readonly tenantViews?: { readonly enter: string; readonly read: string };
  /** `protect` lets `role` see and write only the rows of a table whose column `tenant` is the session's. */
  readonly rowSecurity?: { readonly role: string; protect(table: string): readonly string[] };
  /** A schema for random programs. */
  readonly playground?: Playground;

  /** How many statements the server holds prepared for this session. */
  preparedCount?(session: Queryable<H>): Promise<number>;
  /** Another schema or database, and the statement that makes unqualified names lead there. */
  readonly otherSchema?: { readonly name: string; readonly use: string };
  /** Statements that keep other sessions from reading a table, until this session closes. */
  blockReads?(table: string): readonly string[];
  /** A SELECT from a view that takes one value: with 1 it is quick, and with 2 it takes two seconds. */
  readonly slowRead?: string;
  /** Each of `reads` looks like a plain SELECT, and adds one to a counter. `count` gives the counter as `n`. */
  readonly hiddenWrites?: { readonly reads: readonly string[]; readonly count: string };

  /** Added to every deadline that the pool promises, for a busy machine or a far server. Default 500. */
  readonly slackMs?: number;
  /** How long to wait for something that has no promised deadline. Default 5 000. */
  readonly patienceMs?: number;
}

export interface SessionState {
  readonly name: string;
  /** A statement that changes the session. */
  readonly set: string;
  /** A query whose rows, or failure, show the change. */
  readonly observe: string;
  /** True if only `lease.connection` can make the change. */
  readonly nativeOnly?: boolean;
  /** A statement that takes the change back. Give it for the states that a set-up hook would make. */
  readonly undo?: string;
}

export interface HiddenChange {
  readonly name: string;
  /** Makes what `statement` needs besides the table, and `drop` removes that. */
  readonly create?: readonly string[];
  readonly drop?: readonly string[];
  /** A plain read or write, which can be repeated. It leaves the session alone until `plant` has run. */
  readonly statement: string;
  /** What another client runs so that `statement` changes the session. */
  readonly plant: readonly string[];
  /** A query whose rows, or failure, show the change. */
  readonly observe: string;
}

/** Triggers, views, policies and functions with awkward names. No result may depend on time or chance. */
export interface Playground {
  readonly create: readonly string[];
  /** Must also work if only a part of the schema is there. */
  readonly drop: readonly string[];
  /** Run by another client, in any order and any number of times. One that fails is passed over. */
  readonly migrations: readonly string[];
  /** Each takes a number from 1 to 5. They may write out of sight, but not what any of them reads. */
  readonly reads: readonly ((n: number) => Sql)[];
  readonly writes: readonly ((n: number) => Sql)[];
  /** Statements that change or read the session, and so are run only on a lease. */
  readonly sessionStatements: readonly ((n: number) => Sql)[];
  /** The tables whose rows are compared at the end. */
  readonly tables: readonly string[];
}

export interface SpareServer {
  readonly url: string;
  halt(): Promise<unknown>;
  start(): Promise<unknown>;
  /** Makes the server refuse writes through `url`, as a demoted primary does, or accept them again. */
  setReadOnly(readOnly: boolean): Promise<unknown>;
}
