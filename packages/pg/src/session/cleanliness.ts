import { PoolError, type Statement } from '@pool/core';
import { isOneQuery } from '@pool/core/adapter';
import type { StatementCache } from '../prepared/statement-cache.js';
import type { Server } from '../server.js';
import type { Exchange } from '../wire/exchange.js';
import { mayChangeSession } from './hidden-code.js';
import { sessionHintsOf } from './hints.js';
import { CACHED_SEQUENCES, DISCARD_SEQUENCES, USERS_STATEMENTS, type Reset } from './reset.js';
import type { Settings } from './settings.js';

/** Commands after which a session may hold a statement from PREPARE, or lack something that set-up made. */
const NEEDS_INSPECTION = /^(PREPARE$|DO|CALL|DEALLOCATE|DISCARD|DROP|CLOSE)/;
/** Bounds the memory of a long borrow. */
const MOST_QUERY_BYTES = 4 * 1024 * 1024;

/**
 * Whether a session is clean, judged by what has been written to it. A reset counts only for the statements
 * that were written before it, so an old one can never be taken for a new one.
 */
export class Cleanliness {
  /** `undefined` where the pool may not reset the session. */
  reset: Reset | undefined = undefined;
  /** The user wants state to reach later borrowers. */
  isNeverReset = false;
  /** A reset has to go ahead of the next statement. */
  isResetDue = false;
  /** Since the last reset, a statement has run code that the pool does not know. */
  ranUnknown = false;
  /** Since the last reset, a setting or a temporary table may have changed how a text is parsed or planned. */
  alteredPlans = false;
  /** Since the last reset, a statement has shown a change to the session. */
  showedChange = false;
  /** The next reset has to be answered before the connection is lent again. */
  needsInspection = false;
  /** Behind a pooler: the queries of this borrow, or `undefined` once any has run that cannot be followed. */
  queries: Set<Statement> | undefined = new Set();
  readonly #server: Server;
  readonly #settings: Settings;
  readonly #cache: StatementCache;
  #requests = 0;
  #statements = 0;
  #statementsBeforeReset = 0;
  /** The session may remember ids that an earlier borrower generated. */
  #holdsOldIds = false;
  #queryBytes = 0;

  constructor(server: Server, settings: Settings, cache: StatementCache) {
    this.#server = server;
    this.#settings = settings;
    this.#cache = cache;
  }

  get isClean(): boolean {
    return this.#statements === this.#statementsBeforeReset;
  }

  /** Whether several callers' statements may follow each other with nothing but resets between. */
  get separatesCallers(): boolean {
    return this.reset !== undefined || this.isNeverReset;
  }

  /** A user's statement is being written. One without a text may do anything. */
  note(statement: Statement | undefined): void {
    const hints = statement && sessionHintsOf(statement);
    this.#statements++;
    // From here on the last id may be the borrower's own.
    if (!statement || statement.kind === 'write' || statement.callsUnknown || hints?.mayChange)
      this.#holdsOldIds = false;
    if (this.isNeverReset) return;
    if (hints?.cachesSequence) this.#server.expectCachedSequence();
    if (this.reset === undefined) this.#keepQuery(statement);
    this.ranUnknown ||= hints?.mayChange ?? true;
    this.alteredPlans ||= hints?.altersPlans ?? true;
    this.showedChange ||= statement?.changesSession ?? true;
  }

  /** Makes a reset due, which none that has been written already can stand for. */
  requestReset(): void {
    if (this.reset === undefined) return;
    this.isResetDue = true;
    this.#requests++;
  }

  noteTag(tag: string): void {
    this.needsInspection ||= NEEDS_INSPECTION.test(tag);
  }

  /** The session is as set-up left it. */
  markClean(): void {
    this.#statementsBeforeReset = this.#statements;
    this.isResetDue = this.ranUnknown = this.alteredPlans = this.showedChange = this.needsInspection = false;
    this.#holdsOldIds = false;
    this.queries = new Set();
    this.#queryBytes = 0;
  }

  /** Adds a reset to `exchange`. The caller ends its transaction, and then calls the function that this gives. */
  addReset(exchange: Exchange, reset: Reset): () => void {
    const server = this.#server;
    const statements = this.#statements;
    const request = this.#requests;
    const keepsIds = server.cachesSequences;
    const isInspected = this.ranUnknown || this.needsInspection;
    exchange.add(reset.listening).add(reset.script);
    if (!keepsIds) exchange.add(DISCARD_SEQUENCES);
    const cached = server.takeSequenceLook() ? exchange.add(CACHED_SEQUENCES).collect() : undefined;
    const prepared = isInspected ? exchange.add(USERS_STATEMENTS).collect() : undefined;
    this.#holdsOldIds = keepsIds;
    this.ranUnknown = this.alteredPlans = this.showedChange = false;

    return () => {
      this.#statementsBeforeReset = statements;
      if (request === this.#requests) this.isResetDue = false;
      this.#settings.cleared();
      if (statements === this.#statements) this.needsInspection = false;
      if (cached !== undefined) server.cachesSequences = cached.length > 0;
      for (const [name] of prepared ?? [])
        if (name && !reset.setUp.statements.includes(name)) this.#cache.toClose.push(name);
    };
  }

  /** Where sequences are cached, a reset leaves the last ids. They go ahead of a statement that may read one. */
  mustHideOldIds(statement: Statement | undefined): boolean {
    if (!this.#holdsOldIds || statement === undefined) return false;
    if (statement.readsSession) return true;
    const isCall = statement.kind !== 'write' && sessionHintsOf(statement).runsCode;
    return isCall && this.#server.idReaders.mayRead(statement);
  }

  hideOldIds(exchange: Exchange): void {
    exchange.add(DISCARD_SEQUENCES).ifPassed(() => (this.#holdsOldIds = false));
  }

  /** Where the pool may not reset the session, nothing can hide the last ids. */
  refuseOldIds(statement: Statement | undefined): void {
    if (!this.#holdsOldIds || statement?.needsSession !== 'earlier result') return;
    throw new PoolError(
      'POOL_SESSION_STATEMENT',
      "behind a pooler this statement could read another borrower's id. Use RETURNING, or insert on the same lease first.",
    );
  }

  /** The session goes to the next borrower without a reset. */
  passOn(): void {
    this.markClean();
    this.#holdsOldIds = true;
  }

  #keepQuery(statement: Statement | undefined): void {
    if (statement === undefined || (this.#queryBytes += statement.text.length) > MOST_QUERY_BYTES)
      this.queries = undefined;
    else if (isOneQuery(statement) || /^\s*copy\b/i.test(statement.text)) this.queries?.add(statement);
    else if (!sessionHintsOf(statement).mayChange) return;
    else if (mayChangeSession(statement.text)) this.queries = undefined;
    else this.queries?.add(statement);
  }
}
