import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import type { Socket } from 'node:net';
import { SqlError } from './errors.js';
import { integer, sized, text } from './framing.js';
import { Change, Reply } from './reply.js';
import type { Table } from './storage.js';
import type { Typed } from './values.js';
import { COLLATION } from './wire-types.js';

export interface Argument extends Typed {
  name: string;
  output: boolean;
}
/** Writes output values into `args`, and resolves to the return status. */
export type Procedure = (session: Session, args: Argument[]) => Promise<number> | number;

export interface Database {
  id: number;
  name: string;
  readOnly: boolean;
  collation: Buffer;
  /** Both are keyed by lower-case name, as `Instance.databases` is. */
  tables: Map<string, Table>;
  procedures: Map<string, Procedure>;
}

export interface Faults {
  /** Logins fail with this error. */
  loginError?: number | undefined;
  /** Logins are sent on to this address, as by Azure's gateway. */
  redirectTo?: { host: string; port: number } | undefined;
  /** A batch that matches fails as a whole, as on a server that lacks one of its statements. */
  refuses?: RegExp | undefined;
  /** A session sees only itself in the system views, as without VIEW SERVER STATE. */
  hidesOtherSessions?: boolean | undefined;
}

/** What outlives a session. */
export class Instance {
  readonly databases = new Map<string, Database>();
  readonly sessions = new Map<number, Session>();
  readonly name = randomUUID();
  readonly faults: Faults = {};
  readonly plans = new Set<string>();
  requestCount = 0;
  reportsTextTransactions = true;
  nextSessionId = 51;
  nextObjectId = 1;

  constructor(
    database: string,
    readonly password: string,
    readonly resetSendsRollback: boolean,
  ) {
    for (const name of ['master', 'tempdb', database]) this.addDatabase(name);
  }

  addDatabase(name: string, collation: Buffer = COLLATION): void {
    const database = {
      id: this.nextObjectId++,
      name,
      readOnly: false,
      collation,
      tables: new Map(),
      procedures: new Map(),
    };
    this.databases.set(name.toLowerCase(), database);
  }

  database(name: string): Database {
    const database = this.databases.get(name.toLowerCase());
    if (!database) throw new SqlError(911, `Database '${name}' does not exist.`, 'scope');
    return database;
  }
}

/** SET options by lower-case name, as a login or a reset leaves them. ON is 1. */
const DEFAULT_OPTIONS = {
  isolation: 2,
  lock_timeout: -1,
  datefirst: 7,
  textsize: -1,
  xact_abort: 0,
  implicit_transactions: 0,
  nocount: 0,
};
export type Options = typeof DEFAULT_OPTIONS;

export interface AppLock {
  resource: string;
  mode: string;
  owner: string;
}

export class Session {
  readonly id: number;
  database: Database;
  options = { ...DEFAULT_OPTIONS };
  /** One level per running procedure; a temporary table dies with the level that made it. */
  temporaryTables = [new Map<string, Table>()];
  readonly context = new Map<string, Typed & { readOnly: boolean }>();
  readonly prepared = new Map<number, Procedure>();
  appLocks: AppLock[] = [];
  /** Set by INSERT BULK for the data that follows it. */
  bulkTarget: { table: Table; columns: string[] } | undefined;
  rowCount = 0;
  /** The last generated id, and the last in the running batch or procedure. */
  identity: bigint | null = null;
  scopeIdentity: bigint | null = null;
  /** Set by EXECUTE AS, until REVERT. */
  impersonates: string | undefined;
  /** The number of TRY blocks that are running. In one, an error is not sent to the client. */
  tryDepth = 0;
  /** The error that every request gets from now on. */
  brokenBy: number | undefined;
  transactionCount = 0;
  /** Changes not yet committed, oldest first. */
  readonly log: { undo: () => unknown; commit?: () => unknown }[] = [];
  /** The latest request's reply, and the signal that cancels it. */
  reply: Reply;
  signal = AbortSignal.abort();
  busy = false;
  /** Whether the running request's changes to the transaction are reported. */
  reportsTransactions = true;

  private transactionName = '';
  private savepoints: { name: string; mark: number }[] = [];
  private descriptor = integer(0, 8);
  blockedBy: Session | undefined;
  private readonly events = new EventEmitter().setMaxListeners(0);

  constructor(
    readonly instance: Instance,
    readonly socket: Socket,
    private readonly home: Database,
    readonly programName: string,
  ) {
    this.id = instance.nextSessionId++;
    this.database = home;
    this.reply = new Reply(socket);
    instance.sessions.set(this.id, this);
  }

  use(database: Database, announcesCollation = true): void {
    this.reply.change(Change.database, text(database.name), text(this.database.name));
    if (announcesCollation) this.reply.change(Change.collation, sized(database.collation, 1), text(''));
    this.database = database;
  }

  begin(name = ''): void {
    if (this.transactionCount++ > 0) return;
    this.transactionName = name;
    this.descriptor = integer(this.instance.nextObjectId++, 8);
    if (this.reportsTransactions) this.reply.change(Change.begin, sized(this.descriptor, 1), text(''));
  }

  /** Called by every statement that touches a table. */
  beginImplicitly(): void {
    if (this.options.implicit_transactions && this.transactionCount === 0) this.begin();
  }

  commit(): void {
    this.requireTransaction(3902, 'COMMIT');
    if (--this.transactionCount > 0) return;
    this.autocommit();
    this.endTransaction(Change.commit);
  }

  autocommit(): void {
    if (this.transactionCount > 0 || this.log.length === 0) return;
    for (const change of this.log.splice(0)) change.commit?.();
    this.wakeWaiters();
  }

  save(name: string): void {
    this.requireTransaction(628, 'SAVE');
    this.savepoints.push({ name, mark: this.log.length });
  }

  rollback(name = ''): void {
    this.requireTransaction(3903, 'ROLLBACK');
    const savepoint = this.savepoints.findLast((candidate) => candidate.name === name);
    if (savepoint) {
      this.savepoints.length = this.savepoints.indexOf(savepoint) + 1;
      this.undo(savepoint.mark);
    } else if (name === '' || name === this.transactionName) this.abortTransaction();
    else
      throw new SqlError(
        6401,
        `Cannot roll back ${name}. No transaction or savepoint of that name was found.`,
      );
  }

  abortTransaction(announce = true): void {
    this.undo(0);
    if (this.transactionCount > 0) this.endTransaction(announce ? Change.rollback : undefined);
  }

  undo(mark: number): void {
    for (const change of this.log.splice(mark).reverse()) change.undo();
    this.wakeWaiters();
  }

  /** Resolves true when `holder` may have released a lock, and false at the deadline. */
  async waitFor(holder: Session, deadline: number): Promise<boolean> {
    if (deadline <= performance.now()) return false;
    for (let link: Session | undefined = holder; link; link = link.blockedBy) {
      if (link !== this) continue;
      const message = `Transaction (Process ID ${this.id}) was deadlocked on lock resources with another process and has been chosen as the deadlock victim. Rerun the transaction.`;
      throw new SqlError(1205, message, 'transaction', 13);
    }
    const timer =
      deadline < Infinity ? setTimeout(() => holder.wakeWaiters(), deadline - performance.now()) : undefined;
    this.blockedBy = holder;
    try {
      await once(holder.events, 'unlock', { signal: this.signal });
      return true;
    } finally {
      this.blockedBy = undefined;
      clearTimeout(timer);
    }
  }

  wakeWaiters(): void {
    this.events.emit('unlock');
  }

  /** What RESETCONNECTION does. The isolation level survives it, as it does on SQL Server. */
  reset(): void {
    if (this.impersonates !== undefined) {
      const message = 'The connection has been dropped because its principal assumed a new security context.';
      throw new SqlError(18059, message, 'batch', 20);
    }
    this.identity = this.scopeIdentity = null;
    this.appLocks = [];
    this.abortTransaction(this.instance.resetSendsRollback);
    this.options = { ...DEFAULT_OPTIONS, isolation: this.options.isolation };
    this.temporaryTables = [new Map<string, Table>()];
    this.context.clear();
    this.prepared.clear();
    // Microsoft's clients go back to the login's collation by themselves.
    if (this.database !== this.home) this.use(this.home, false);
    this.reply.change(Change.reset, text(''), text(''));
  }

  /** A socket's `close` event comes a turn late, and a killed batch must not run on until then. */
  throwIfStopped(): void {
    this.signal.throwIfAborted();
    if (this.socket.destroyed) throw new Error('The session has ended');
  }

  kill(): void {
    this.socket.destroy();
    this.instance.sessions.delete(this.id);
    this.abortTransaction(false);
  }

  private requireTransaction(number: number, verb: string): void {
    if (this.transactionCount > 0) return;
    throw new SqlError(number, `The ${verb} TRANSACTION request has no corresponding BEGIN TRANSACTION.`);
  }

  private endTransaction(announcement: number | undefined): void {
    this.transactionCount = 0;
    this.savepoints = [];
    this.appLocks = this.appLocks.filter(({ owner }) => owner === 'session');
    this.wakeWaiters();
    if (announcement && this.reportsTransactions)
      this.reply.change(announcement, text(''), sized(this.descriptor, 1));
  }
}
