import { PoolError, type Statement } from '@pool/core';
import type { Exchange, TransactionStatus } from '../wire/exchange.js';
import { BEGIN, COMMIT, Script } from '../wire/script.js';
import type { Cleanliness } from './cleanliness.js';
import { FunctionPlans } from './function-plans.js';
import { sessionHintsOf } from './hints.js';
import type { Settings } from './settings.js';

/** A borrower may have made transactions serializable or read-only by default. */
const BEGIN_OWN = new Script('begin isolation level read committed');
const beginScripts = new Map<string, Script>();
const MOST_BEGIN_SCRIPTS = 32;

/** Where the parts of a preface end in its exchange. */
export interface Written {
  readonly resetEnd: number;
  /** The check of `FunctionPlans`, or -1. */
  readonly checkAt: number;
  readonly end: number;
  /** No transaction was open before it. */
  readonly wasIdle: boolean;
  /** It opens the borrower's transaction. */
  readonly begins: boolean;
}

/**
 * What has to run ahead of the next statement, by whichever route that comes: a reset, the borrower's settings
 * and a BEGIN. It goes in the same write with no Sync between, so the server skips the statement if it fails.
 * Each part stays due until it has succeeded.
 */
export class Preface {
  /** A BEGIN that has been promised and not yet answered. */
  begin: Script | undefined = undefined;
  readonly functionPlans = new FunctionPlans();
  readonly #cleanliness: Cleanliness;
  readonly #settings: Settings;

  constructor(cleanliness: Cleanliness, settings: Settings) {
    this.#cleanliness = cleanliness;
    this.#settings = settings;
  }

  defer(statements: readonly string[]): void {
    const key = statements.join(';');
    if (!beginScripts.has(key) && beginScripts.size < MOST_BEGIN_SCRIPTS)
      beginScripts.set(key, new Script(...statements));
    this.begin = beginScripts.get(key) ?? new Script(...statements);
  }

  /** For a connection that has its session to itself. */
  write(exchange: Exchange, status: TransactionStatus, statement: Statement | undefined): Written {
    const cleanliness = this.#cleanliness;
    const { begin } = this;
    const wasIdle = status === 'I';
    if (status === 'E') this.#checkRollsBack(statement);
    const resets = wasIdle && this.writeReset(exchange);
    const resetEnd = exchange.mark;
    if (status !== 'E' && (this.#settings.isDue || resets) && !isRollback(statement))
      this.#writeSettings(exchange, wasIdle, resets);

    const hidesOldIds = status !== 'E' && cleanliness.mustHideOldIds(statement);
    const mayCheck = wasIdle && cleanliness.reset !== undefined && this.functionPlans.isPossible;
    const checksPlans = mayCheck && statement && sessionHintsOf(statement).runsCode;
    let checkAt = -1;
    if (hidesOldIds || checksPlans) {
      // In a transaction of their own, or the statement after them could not be a VACUUM.
      if (wasIdle) exchange.add(BEGIN_OWN);
      if (hidesOldIds) cleanliness.hideOldIds(exchange);
      if (checksPlans) {
        checkAt = exchange.mark;
        this.functionPlans.check(exchange);
      }
      if (wasIdle) exchange.add(COMMIT);
    }
    if (begin !== undefined) exchange.add(begin).ifPassed(() => (this.begin = undefined));
    return { resetEnd, checkAt, end: exchange.mark, wasIdle, begins: begin !== undefined };
  }

  /** In a transaction of its own, so that no failure of what follows undoes it. */
  writeReset(exchange: Exchange): boolean {
    const { reset, isResetDue } = this.#cleanliness;
    if (!isResetDue || reset === undefined) return false;
    const done = this.#cleanliness.addReset(exchange.add(BEGIN_OWN), reset);
    exchange.add(COMMIT).ifPassed(done);
    return true;
  }

  /** Whether settings have to go ahead of the statement on a session that belongs to a pooler. */
  needsLocalSettings(status: TransactionStatus, statement: Statement | undefined): boolean {
    if (!this.#settings.isDue || (status === 'I' && this.#settings.wanted === undefined)) return false;
    if (statement?.single && (ENDS.has(statement.kind) || SETS_MODE.test(statement.text))) return false;
    if (isRollback(statement)) return false;
    if (status !== 'E' && statement?.leavesTransaction === undefined) return true;
    if (status === 'E' && statement?.single) return false;
    throw new PoolError(
      'POOL_UNSUPPORTED',
      'behind a pooler, settings last for one transaction. Send BEGIN, COMMIT and ROLLBACK as statements of their own.',
    );
  }

  /** For a pooler's session, where they must end with the transaction. `opens` puts them in a new one. */
  writeLocalSettings(exchange: Exchange, opens: boolean): void {
    const settings = this.#settings;
    const { wanted } = settings;
    const change = settings.change(false, 'local');
    if (opens) exchange.add(BEGIN);
    if (change !== undefined) exchange.add(change.script, change.values);
    exchange.ifPassed(() => settings.applied(wanted, true));
  }

  #writeSettings(exchange: Exchange, isIdle: boolean, afterReset: boolean): void {
    const settings = this.#settings;
    const { wanted } = settings;
    const change = settings.change(afterReset, 'session');
    if (change === undefined) return;
    if (isIdle) exchange.add(BEGIN_OWN);
    exchange.add(change.script, change.values);
    if (isIdle) exchange.add(COMMIT);
    exchange.ifPassed(() => settings.applied(wanted, !isIdle));
  }

  /** A failed transaction takes no preface, so nothing may follow the ROLLBACK in the same text. */
  #checkRollsBack(statement: Statement | undefined): void {
    if (statement?.single || !(this.#settings.isDue || this.#cleanliness.isResetDue)) return;
    throw new PoolError('POOL_TRANSACTION_MISUSE', 'this transaction has failed. Send ROLLBACK by itself.');
  }
}

/** It would undo settings that went just ahead of it, and must work even if they cannot be set. */
function isRollback(statement: Statement | undefined): boolean {
  return (
    statement?.single === true && (statement.kind === 'rollback' || /^\s*rollback\b/i.test(statement.text))
  );
}

const ENDS = new Set(['begin', 'commit', 'rollback']);
/** It has to come before the transaction's first query. */
const SETS_MODE = /^\s*set\s+transaction\b/i;
