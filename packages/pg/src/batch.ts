import { errorField } from '@pool/core/adapter';
import type { Call } from './call.js';
import { Turn } from './client-queue.js';
import type { PgConnection } from './connection.js';
import type { Opened } from './sender.js';
import { DISCARD_SEQUENCES } from './session/reset.js';
import { pairsOf, setConfig } from './session/settings.js';
import { learnFrom, metLostScript, wentStale, writeCall } from './statement-writer.js';
import type { Exchange } from './wire/exchange.js';
import { Reply } from './wire/reply.js';
import { BEGIN, COMMIT, Script } from './wire/script.js';
import { toWire } from './wire/values.js';

const CHAIN = new Script('commit and chain');

/**
 * Reads from several callers in one write. Each has a transaction of its own, and a reset lies between any two.
 * After an error the earlier ones are committed, and the later ones have not run.
 */
export class Batch extends Turn {
  readonly #connection: PgConnection;
  readonly #finish: (error?: unknown) => void;
  readonly #cancels: number;
  #calls: readonly Call[];
  #isChained = false;

  /** A call that is unsettled at `finish` has had no effect. With an error, there is no telling. */
  constructor(connection: PgConnection, calls: readonly Call[], finish: (error?: unknown) => void) {
    super();
    this.#connection = connection;
    this.#calls = calls;
    this.#finish = finish;
    this.#cancels = connection.sender.cancels;
  }

  submit(): void {
    this.#connection.queue.active = this;
    for (const call of this.#calls) {
      try {
        call.wireValues = toWire(call.values);
        call.settings = call.request.settings && pairsOf(call.request.settings);
      } catch (error) {
        call.fail(error);
      }
    }
    this.#send();
  }

  handleError(error: unknown): void {
    this.#connection.failLink(error);
    this.#finish(error);
  }

  handleReadyForQuery(): void {
    this.#finish();
  }

  #send(): void {
    const connection = this.#connection;
    const { sender } = connection;
    const { cleanliness } = sender;
    const calls = (this.#calls = this.#calls.filter((call) => !call.isSettled));
    if (sender.link === undefined) return;
    if (sender.isBlocked) return sender.afterBackground(() => this.#send());
    if (calls.length === 0 || sender.cancels !== this.#cancels)
      return process.nextTick(() => connection.endTurn(this));

    if (!cleanliness.isClean) cleanliness.requestReset();
    sender.vet();
    const opened = sender.open(undefined, false);
    const exchange = opened.exchange.add(BEGIN);
    const last = calls.at(-1);
    this.#isChained = sender.server.takesChain;
    for (const call of calls) {
      call.start = exchange.mark;
      if (call.settings?.length) {
        const { script, values } = setConfig(call.settings, 'local');
        exchange.add(script, values);
      }
      writeCall(sender, exchange, call, new Reply(call.options, connection.types), 'followed', false);
      if (call !== last && cleanliness.reset !== undefined) exchange.add(cleanliness.reset.listening);
      call.end = exchange.mark + 1;
      if (call === last) exchange.add(COMMIT);
      else this.#addSeparation(exchange);
    }
    if (cleanliness.reset !== undefined) exchange.ifPassed(cleanliness.addReset(exchange, cleanliness.reset));
    sender.send(exchange.sync(), () => this.#answered(opened));
  }

  /** The reset may share the next member's transaction: if that fails, nothing more runs. */
  #addSeparation(exchange: Exchange): void {
    const { cleanliness, server } = this.#connection.sender;
    const { reset } = cleanliness;
    if (server.takesChain) exchange.add(CHAIN);
    else exchange.add(COMMIT).add(BEGIN);
    if (reset === undefined) return;
    exchange.add(reset.script);
    if (!server.cachesSequences) exchange.add(DISCARD_SEQUENCES);
    if (!reset.sharesTransaction || !server.takesChain) exchange.add(COMMIT).add(BEGIN);
  }

  #answered(opened: Opened): void {
    const { sender } = this.#connection;
    const { exchange } = opened;
    const { error } = exchange;
    const calls = this.#calls;
    for (const call of calls) learnFrom(sender, call);
    for (const call of calls) if (exchange.passed(call.end)) call.succeed();
    if (exchange.isLost) return this.#finish(error);
    sender.setStatus(exchange.status);
    const outcome = sender.recover(opened);
    if (sender.status !== 'I') sender.rollBack();
    if (outcome === 'retry') return this.#send();

    const failed = error === undefined ? undefined : calls.find((call) => !exchange.passed(call.end));
    const code = errorField(error, 'code');
    const wasCancelled = code === '57014' && sender.cancels !== this.#cancels;
    if (failed === undefined || exchange.at < failed.start || wasCancelled)
      return this.#connection.endTurn(this);
    // A chained transaction is read-only if hidden code made the one before it so.
    const mayBeInherited = code === '25006' && failed !== calls[0];
    const wasChained = this.#isChained && exchange.at === failed.end - 1 && failed !== calls.at(-1);
    if (wasChained && (code === '42601' || code === '0A000')) sender.server.takesChain = false;
    else if (wentStale(sender, exchange, failed)) failed.isPlain = true;
    else if (!mayBeInherited && !metLostScript(exchange, failed)) failed.fail(error);
    this.#send();
  }
}
