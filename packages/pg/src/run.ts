import { PoolError } from '@pool/core';
import { errorField, isOneQuery } from '@pool/core/adapter';
import { serialize } from 'pg-protocol';
import type { Call } from './call.js';
import { Turn } from './client-queue.js';
import type { PgConnection } from './connection.js';
import type { Opened } from './sender.js';
import { sessionHintsOf } from './session/hints.js';
import { OWN_LOCKS } from './session/set-up.js';
import { learnFrom, metLostScript, UNDO_BIND, wentStale, writeCall } from './statement-writer.js';
import { Exchange } from './wire/exchange.js';
import { Reply } from './wire/reply.js';
import type { TextRow } from './wire/rows.js';
import { BEGIN, COMMIT, Script } from './wire/script.js';
import { isEmptyArray, toWire } from './wire/values.js';

const HELD_LOCKS = new Script(`select from ${OWN_LOCKS} limit 1`);
const DESCRIBE_STATEMENT = serialize.describe({ type: 'S' });
const JSON_TYPES = [114, 3802];

/** Listing locks is slow, so a text is spared it once it has left none this many times. */
const LOCK_CHECKS = 8;
const lockFreeRuns = new WeakMap<object, number>();

/** One statement's turn on a connection. It is sent again only if the server is known not to have run it. */
export class Run extends Turn {
  readonly #connection: PgConnection;
  readonly #call: Call;
  /** A cancel that comes before the statement is written has missed it, and stops it here. */
  #cancels: number | undefined;
  #failure: { error: unknown } | undefined = undefined;

  constructor(connection: PgConnection, call: Call) {
    super();
    this.#connection = connection;
    this.#call = call;
    // On a handle, a cancel may be meant for a statement that is queued ahead.
    this.#cancels = call.request.native === undefined ? connection.sender.cancels : undefined;
  }

  submit(): void {
    const call = this.#call;
    const connection = this.#connection;
    connection.queue.active = this;
    this.#cancels ??= connection.sender.cancels;
    try {
      call.wireValues = toWire(call.values);
      connection.setUpLog?.push({ text: call.text, values: call.wireValues, hints: call.request.statement });
      const checksArrays = call.request.native === undefined && call.values?.some(isEmptyArray);
      this.#write(checksArrays ? this.#describe : this.#send);
    } catch (error) {
      process.nextTick(() => this.#fail(error));
    }
  }

  handleError(error: unknown): void {
    this.#connection.failLink(error);
    this.#call.fail(this.#failure?.error ?? error);
  }

  handleReadyForQuery(): void {
    if (this.#failure === undefined) this.#call.succeed();
    else this.#call.fail(this.#failure.error);
  }

  #write(send: () => void): void {
    const { sender } = this.#connection;
    if (sender.link === undefined) return;
    if (sender.isBlocked) return sender.afterBackground(() => this.#write(send));
    try {
      if (this.#call.isSettled || sender.cancels !== this.#cancels)
        throw new Error('The statement was cancelled before it was sent');
      send.call(this);
    } catch (error) {
      process.nextTick(() => this.#fail(error));
    }
  }

  #send(): void {
    const call = this.#call;
    const { sender, types } = this.#connection;
    const { statement, resetFollows } = call.request;
    const isQuery = isOneQuery(statement);
    sender.vet();
    const opened = sender.open(statement, isQuery);
    const { exchange, preface } = opened;
    const inTransaction = sender.status !== 'I' || preface.begins;

    // The reset may leave with the borrow's last statement, but has to wait for the end of its transaction.
    const endsTransaction = statement.single && statement.kind === 'commit' && !statement.leavesTransaction;
    const mayTrail = resetFollows && !call.isPlain && (inTransaction ? endsTransaction : isQuery);
    const reset = mayTrail && sender.allowsPipelining ? sender.cleanliness.reset : undefined;
    const isWrapped = opened.isWrapped || (reset !== undefined && !inTransaction);
    if (isWrapped && !opened.isWrapped) exchange.add(BEGIN);

    const isFollowed = isWrapped || reset || (!sender.isDirect && preface.end > 0 && statement.single);
    const reply = new Reply(call.options, types);
    writeCall(sender, exchange, call, reply, isFollowed ? 'followed' : 'alone', inTransaction);
    const { runsCode } = sessionHintsOf(statement);
    // The user's code may deallocate the prepared one.
    if (isWrapped && runsCode) exchange.addOnce(COMMIT);
    else if (isWrapped) exchange.add(COMMIT);
    // Without a COMMIT of its own, it is final only at the Sync.
    call.end = isWrapped || reset ? exchange.mark : Infinity;

    let locks: TextRow[] | undefined;
    if (reset !== undefined) {
      const mayLock = isQuery && runsCode && reset.setUp.locks.length === 0;
      if (mayLock && (lockFreeRuns.get(statement) ?? 0) < LOCK_CHECKS)
        locks = exchange.add(HELD_LOCKS).collect();
      exchange.ifPassed(sender.cleanliness.addReset(exchange, reset));
    }
    if (!reply.isSimple) exchange.sync();
    sender.send(exchange, () => this.#answered(opened, isWrapped, inTransaction, locks));
  }

  #answered(opened: Opened, isWrapped: boolean, inTransaction: boolean, locks: TextRow[] | undefined): void {
    const call = this.#call;
    const { sender } = this.#connection;
    const { exchange } = opened;
    learnFrom(sender, call);
    if (exchange.isLost) return exchange.passed(call.end) ? call.succeed() : call.fail(exchange.error);
    sender.setStatus(exchange.status);
    const outcome = sender.recover(opened);
    if (isWrapped && sender.status !== 'I') sender.rollBack();

    if (outcome === 'retry' || (!inTransaction && metLostScript(exchange, call)))
      return this.#write(this.#send);
    if (exchange.passed(call.end)) return this.#succeed(locks);
    if (outcome === 'passed' && wentStale(sender, exchange, call)) {
      call.isPlain = true;
      return inTransaction ? this.#undoBind(exchange.error) : this.#write(this.#send);
    }
    // A text that was taken for one statement may be several, which only the simple protocol takes.
    const isRefused =
      !call.reply?.isBound && /^(42601|08P01)$/.test(errorField(exchange.error, 'code') ?? '');
    const mayBeSimple = call.wireValues.length === 0 && /[;$]/.test(call.text) && sender.isDirect;
    if (outcome === 'failed' || !isWrapped || !isRefused || !mayBeSimple) return this.#fail(exchange.error);
    call.isPlain = true;
    this.#write(this.#send);
  }

  #undoBind(failure: unknown): void {
    const { sender } = this.#connection;
    const exchange = new Exchange(undefined).addOnce(UNDO_BIND).sync();
    sender.send(exchange, () => {
      if (exchange.isLost) return this.#call.fail(exchange.error);
      sender.setStatus(exchange.status);
      if (exchange.error === undefined) this.#write(this.#send);
      else this.#fail(failure);
    });
  }

  /** Asks for the parameters' types, because an empty array would silently become `{}` in JSON. */
  #describe(): void {
    const call = this.#call;
    const { sender, types } = this.#connection;
    const opened = sender.open(call.request.statement, false);
    const { exchange } = opened;
    const reply = new Reply(undefined, types);
    const parameterTypes: number[] = (reply.parameterTypes = []);
    exchange.messages.push(serialize.parse({ text: call.text }), DESCRIBE_STATEMENT);
    exchange.expect(reply);
    sender.send(exchange.sync(), () => {
      if (exchange.isLost) return call.fail(exchange.error);
      sender.setStatus(exchange.status);
      if (sender.recover(opened) === 'retry') return this.#write(this.#describe);
      if (exchange.error !== undefined) return this.#fail(exchange.error);
      const at = parameterTypes.findIndex(
        (type, at) => JSON_TYPES.includes(type) && isEmptyArray(call.values?.[at]),
      );
      if (at < 0) return this.#write(this.#send);
      const message = `value $${at + 1} is an empty array, which would be stored as the JSON object {}. Use sql.json() for JSON, and sql.join() for a list.`;
      this.#fail(new PoolError('POOL_INVALID_QUERY', message));
    });
  }

  #succeed(locks: TextRow[] | undefined): void {
    const { statement } = this.#call.request;
    if (locks?.length) {
      const message = `the statement ran, but a function in it took an advisory lock, which was released with the connection. Hold a connection with pool.use() or pool.connect(), or use pg_advisory_xact_lock in a transaction.`;
      return this.#fail(new PoolError('POOL_SESSION_STATEMENT', message));
    }
    if (locks !== undefined) lockFreeRuns.set(statement, (lockFreeRuns.get(statement) ?? 0) + 1);
    this.#connection.endTurn(this);
  }

  #fail(error: unknown): void {
    this.#failure = { error };
    this.#connection.endTurn(this);
  }
}
