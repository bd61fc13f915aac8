import type { Statement } from '@pool/core';
import { errorField } from '@pool/core/adapter';
import { serialize } from 'pg-protocol';
import { StatementCache } from './prepared/statement-cache.js';
import type { Backend, Server } from './server.js';
import { Cleanliness } from './session/cleanliness.js';
import { Preface, type Written } from './session/preface.js';
import { affectsPlans, Settings } from './session/settings.js';
import { Exchange, type TransactionStatus } from './wire/exchange.js';
import type { Link } from './wire/link.js';
import { Script } from './wire/script.js';

const ROLLBACK = new Script('rollback');
/** Leaves the session in a failed transaction, which refuses everything until a ROLLBACK. */
const FAILED_BEGIN = new Script('begin', `select 'the transaction could not begin'::int`);
const NOTHING: Written = {
  resetEnd: 0,
  checkAt: -1,
  end: 0,
  wasIdle: false,
  begins: false,
};

export interface Opened {
  readonly exchange: Exchange;
  readonly preface: Written;
  /** The preface has opened a transaction for the statement alone, which the caller must commit. */
  readonly isWrapped: boolean;
}

/** Writes exchanges to one connection, each behind what has to go first, and tidies up after those that fail. */
export class Sender {
  readonly server: Server;
  readonly cache = new StatementCache();
  readonly settings = new Settings();
  readonly cleanliness: Cleanliness;
  readonly preface: Preface;
  /** `undefined` where only pg's own queries can be sent. */
  link: Link | undefined = undefined;
  backend: Backend = { route: 'unknown' };
  /** What the server's status will be once all that is in the background has been answered. */
  status: TransactionStatus = 'I';
  /** The open transaction has run DDL, which others will see once it ends. */
  changedSchema = false;
  /** The user allows prepared statements, so the pool may prepare its own too. */
  allowsPreparing = false;
  /** Cancel requests so far. */
  cancels = 0;
  readonly #scripts = new Set<Script>();
  readonly #isQueueIdle: () => boolean;
  readonly #giveUp: (error: unknown) => void;
  /** Nothing may be written behind this until it is answered. */
  #blocker: Exchange | undefined = undefined;
  #waiting: (() => void)[] = [];
  #flushIsScheduled = false;
  #isResetting = false;
  #resetFailures = 0;

  constructor(server: Server, isQueueIdle: () => boolean, giveUp: (error: unknown) => void) {
    this.server = server;
    this.cleanliness = new Cleanliness(server, this.settings, this.cache);
    this.preface = new Preface(this.cleanliness, this.settings);
    this.#isQueueIdle = isQueueIdle;
    this.#giveUp = giveUp;
  }

  get isDirect(): boolean {
    return this.backend.route === 'direct';
  }

  get isTransactionPooled(): boolean {
    const { route } = this.backend;
    return route === 'transaction' || (route === 'unknown' && this.server.sharesSessions);
  }

  /** Whether the server is known to take prepared statements, and several statements in one write. */
  get allowsPipelining(): boolean {
    return this.isDirect && this.link !== undefined && this.server.takesReset !== false;
  }

  get isBlocked(): boolean {
    return this.#blocker !== undefined;
  }

  get hasBackgroundWork(): boolean {
    return this.link?.inFlight[0]?.isBackground === true;
  }

  /** Runs `work` once all that is in the background has been answered. */
  afterBackground(work: () => void): void {
    if (this.hasBackgroundWork) this.#waiting.push(work);
    else work();
  }

  newExchange(): Exchange {
    const prepares = this.allowsPreparing && this.allowsPipelining && this.#resetFailures === 0;
    const exchange = new Exchange(prepares ? this.#scripts : undefined);
    const { toClose } = this.cache;
    if (toClose.length > 0 && this.status === 'I')
      for (const name of toClose.splice(0)) exchange.messages.push(serialize.close({ type: 'S', name }));
    return exchange;
  }

  /** An exchange that holds the preface for `statement`. Behind a pooler, `mayWrap` allows it a transaction. */
  open(statement: Statement | undefined, mayWrap: boolean): Opened {
    const { preface, status } = this;
    if (this.isDirect) {
      const exchange = this.newExchange();
      return { exchange, preface: preface.write(exchange, status, statement), isWrapped: false };
    }
    this.cleanliness.refuseOldIds(statement);
    const exchange = this.newExchange();
    if (!preface.needsLocalSettings(status, statement))
      return { exchange, preface: NOTHING, isWrapped: false };
    const isWrapped = mayWrap && status === 'I';
    preface.writeLocalSettings(exchange, isWrapped);
    return { exchange, preface: { ...NOTHING, end: exchange.mark, wasIdle: status === 'I' }, isWrapped };
  }

  send(exchange: Exchange, onEnd: () => void): void {
    exchange.onEnd = onEnd;
    this.link?.enqueue(exchange);
    this.link?.flush();
  }

  /** For an exchange that leaves no transaction open, unless it `blocks`. It goes with the next flush. */
  enqueueInBackground(exchange: Exchange, onEnd?: () => void, blocks = false): void {
    exchange.isBackground = true;
    if (blocks) this.#blocker = exchange;
    else this.setStatus('I');
    exchange.onEnd = () => {
      if (this.#blocker === exchange) {
        this.#blocker = undefined;
        this.setStatus(exchange.status);
      }
      onEnd?.();
      // Whatever was written behind it fails at once, and tidies up in its turn.
      if (!blocks && exchange.status !== 'I' && this.link?.inFlight.length === 0) this.rollBack();
      if (!this.hasBackgroundWork) for (const work of this.#waiting.splice(0)) this.afterBackground(work);
    };
    this.link?.enqueue(exchange);
  }

  setStatus(status: TransactionStatus): void {
    this.status = status;
    if (status !== 'I') return;
    if (this.changedSchema) this.server.schemaChanged();
    this.changedSchema = false;
    if (this.isDirect) this.settings.mayBeRolledBack();
    else this.settings.cleared();
  }

  /** Ends a transaction of the pool's own that has failed. */
  rollBack(): void {
    const exchange = new Exchange(undefined).addOnce(ROLLBACK).sync();
    const check = () => exchange.status !== 'I' && !exchange.isLost && this.#giveUp(exchange.error);
    this.setStatus('I');
    this.enqueueInBackground(exchange, check, !this.isDirect);
    this.link?.flush();
  }

  /**
   * Call it at the end of an exchange from `open`. If the preface has failed, the statement has not run, and
   * this says whether it is worth sending again.
   */
  recover({ exchange, preface }: Opened): 'passed' | 'retry' | 'failed' {
    if (exchange.error === undefined) {
      if (preface.resetEnd > 0) this.#resetFailures = 0;
      return 'passed';
    }
    if (exchange.isLost) return 'failed';
    const code = errorField(exchange.error, 'code');
    if (code === '26000') this.forgetStatements();
    // What was in the background has failed, and left its transaction open.
    const metFailure = preface.wasIdle && code === '25P02' && exchange.at === 0;
    if (exchange.at >= preface.end && !metFailure) return 'passed';

    let retries = metFailure || code === '26000';
    if (!metFailure && exchange.at < preface.resetEnd) retries = this.#resetFailed(exchange);
    else if (exchange.at === preface.checkAt && !retries) {
      this.preface.functionPlans.outdate();
      retries = true;
    }
    if (preface.begins && !retries) this.#failBegin(exchange);
    else if (preface.wasIdle && exchange.status !== 'I') this.rollBack();
    return retries ? 'retry' : 'failed';
  }

  /** The server has dropped prepared statements, and maybe all of them. */
  forgetStatements(): void {
    this.#scripts.clear();
    this.cache.dropAll();
  }

  /** Sends the reset or BEGIN that is due by itself, unless a statement takes it along first. */
  flushSoon(): void {
    if (this.#flushIsScheduled) return;
    this.#flushIsScheduled = true;
    setImmediate(() => {
      this.#flushIsScheduled = false;
      this.flushPreface();
    });
  }

  flushPreface(): void {
    const { link, preface } = this;
    if (link === undefined || this.isBlocked || !this.#isQueueIdle()) return link?.flush();
    if (preface.begin !== undefined) this.#sendBegin();
    else if (this.cleanliness.isResetDue && this.status === 'I' && !this.#isResetting) this.#sendReset();
    link.flush();
  }

  /** Sends the reset that is due, and waits for it. */
  resetNow(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.afterBackground(() => {
        if (this.link === undefined) return reject(new Error('Connection terminated'));
        if (!this.#isQueueIdle()) return reject(new Error('The connection is still in use'));
        const exchange = this.newExchange();
        this.preface.writeReset(exchange);
        this.enqueueInBackground(exchange.sync(), () =>
          exchange.error === undefined ? resolve() : reject(exchange.error),
        );
        this.link.flush();
      });
    });
  }

  /** A statement that comes before the answer takes a reset of its own along, and so need not wait. */
  #sendReset(): void {
    const exchange = this.newExchange();
    this.preface.writeReset(exchange);
    this.#isResetting = true;
    this.enqueueInBackground(exchange.sync(), () => {
      this.#isResetting = false;
      if (exchange.error === undefined) this.#resetFailures = 0;
      else if (exchange.isLost || !this.#resetFailed(exchange)) return;
      if (this.cleanliness.isResetDue) this.flushSoon();
    });
  }

  /** If it fails it stays due, so that the transaction's first statement meets the error. */
  #sendBegin(): void {
    const exchange = this.newExchange();
    this.preface.write(exchange, this.status, undefined);
    const tidy = () => exchange.error !== undefined && exchange.status !== 'I' && this.rollBack();
    this.enqueueInBackground(exchange.sync(), tidy, true);
  }

  #failBegin({ status }: Exchange): void {
    this.preface.begin = undefined;
    if (status === 'E') return;
    const exchange = new Exchange(undefined).addOnce(FAILED_BEGIN).sync();
    const check = () => exchange.status !== 'E' && !exchange.isLost && this.#giveUp(exchange.error);
    this.enqueueInBackground(exchange, check, true);
    this.status = 'E';
    this.link?.flush();
  }

  /** A stray cancel or a DEALLOCATE inside a function can spoil one reset. Says whether to try another. */
  #resetFailed({ error }: Exchange): boolean {
    this.cleanliness.ranUnknown = true;
    this.#scripts.clear();
    if (++this.#resetFailures <= 2) return true;
    this.#giveUp(error);
    return false;
  }

  /** Asks whether a statement may be prepared, ahead of the next write, if one is waiting for that. */
  vet(): void {
    const { cleanliness, settings, server } = this;
    if (!server.plans.hasWaiting) return;
    const isUsual = !cleanliness.showedChange && !affectsPlans(settings.inForce);
    if (this.status !== 'I' || !isUsual || !this.allowsPipelining) return;
    const exchange = this.newExchange();
    const onEnd = server.plans.vetNext(exchange, this.cache.toClose);
    this.enqueueInBackground(exchange.sync(), onEnd);
  }
}
