import type { EventEmitter } from 'node:events';
import { isPlainRead, type Hints } from '../sql/statement.js';
import { inCallerContext } from '../time/context.js';
import type { DropInCaller } from './drop-in-calls.js';
import { LightSignal } from './light-signal.js';

/** The pool as a lazy client uses it. */
export interface LazySource<Client> {
  hints(text: string): Hints;
  read(
    text: string,
    values: readonly unknown[] | undefined,
    native: object,
    caller: DropInCaller,
  ): Promise<unknown>;
  checkOut(caller: DropInCaller): Promise<Client>;
  /** The client will ask the pool for nothing more. Called once. */
  finished(): void;
  /** Somebody has asked for the id of the connection that a read is running on. */
  missedId(): void;
  error(code: 'POOL_LEASE_RELEASED' | 'POOL_SESSION_STATEMENT', message: string): Error;
}

export interface CheckedOut extends EventEmitter {
  release(): void;
}

interface Step<Client> {
  run(client: Client): void;
  fail(error: Error): void;
}

/** Events that say nothing about a statement. A listener to any other needs a connection of its own. */
const LINK_EVENTS = new Set<string | symbol>(['error', 'end']);

/**
 * A borrow that takes its connection at the first statement that may need a session. Until then, plain
 * reads run as queries on the pool, one at a time, so that statements keep their order.
 */
export class LazyBorrow<Client extends CheckedOut> {
  readonly #source: LazySource<Client>;
  readonly #caller: DropInCaller;
  readonly #standIn: EventEmitter;
  #client: Client | undefined;
  #steps: Step<Client>[] | undefined;
  /** Set while a read is out on the pool, which it can withdraw. */
  #reading: LightSignal | undefined;
  #hasRead = false;
  #needsOwn = false;
  #released = false;
  /** Once a step has failed for want of a connection, so does every later one: it may have been a BEGIN. */
  #failure: Error | undefined;
  #giveBack: ((client: Client) => void) | undefined;

  constructor(source: LazySource<Client>, caller: DropInCaller, standIn: EventEmitter) {
    this.#source = source;
    this.#caller = caller;
    this.#standIn = standIn;
  }

  /** The ordinary checked-out client, once there is one. */
  get client(): Client | undefined {
    return this.#client;
  }

  /** For members that tell one connection from another. Whoever asks for them wants the next statement on one. */
  identify(): Client | undefined {
    this.#needsOwn = true;
    if (this.#reading) this.#source.missedId();
    return this.#client;
  }

  /** Whether `read` may run this text now. */
  mayShare(text: string): boolean {
    if (this.#needsOwn || this.#reading || this.#released) return false;
    const events = this.#standIn.eventNames();
    return events.every((event) => LINK_EVENTS.has(event)) && isPlainRead(this.#source.hints(text));
  }

  async read(text: string, values: readonly unknown[] | undefined, native: object): Promise<unknown> {
    const { context, options } = this.#caller;
    const signal = (this.#reading = new LightSignal()) as unknown as AbortSignal;
    this.#hasRead = true;
    try {
      return await this.#source.read(text, values, native, {
        context,
        options: { priority: options?.priority, signal },
      });
    } finally {
      this.#reading = undefined;
      if (this.#steps?.length) this.#take();
      else if (this.#released) this.#source.finished();
    }
  }

  /** Runs `run` on the client's own connection, after all that came before. `text` is its statement, if any. */
  use(run: Step<Client>['run'], fail: Step<Client>['fail'], text?: string): void {
    const refusal = this.#refusal(text);
    if (refusal !== undefined) return process.nextTick(fail, refusal);
    if (this.#client !== undefined) return attempt({ run, fail }, this.#client);
    const first = this.#steps === undefined;
    this.#needsOwn = true;
    (this.#steps ??= []).push({ run: inCallerContext(run), fail: inCallerContext(fail) });
    if (first && !this.#reading) this.#take();
  }

  /** Statements are still sent and answered, unless `abandon` is set. `giveBack` runs if there is a connection. */
  release(giveBack: (client: Client) => void, abandon: boolean): void {
    if (this.#released) return;
    this.#released = true;
    if (this.#client !== undefined) return giveBack(this.#client);
    if (abandon) this.#reading?.abort(this.#releasedError());
    if (this.#steps === undefined) return this.#reading ? undefined : this.#source.finished();
    // A connection that arrives for abandoned statements is as good as it was.
    this.#giveBack = abandon ? (client) => client.release() : giveBack;
    if (abandon) this.#failSteps(this.#releasedError());
  }

  #refusal(text: string | undefined): Error | undefined {
    if (this.#released) return this.#releasedError();
    if (text === undefined || !this.#hasRead || this.#steps !== undefined) return this.#failure;
    const { needsSession, variablesRead } = this.#source.hints(text);
    if (needsSession !== 'earlier result' || variablesRead.length > 0) return undefined;
    const message =
      'this statement asks about the one before, which ran on another connection. ' +
      'Put both in a transaction, or switch lazyBorrow off.';
    return this.#source.error('POOL_SESSION_STATEMENT', message);
  }

  #releasedError(): Error {
    return this.#source.error('POOL_LEASE_RELEASED', 'this client was released.');
  }

  #take(): void {
    this.#source.checkOut(this.#caller).then(
      (client) => this.#start(client),
      (error: unknown) => this.#failSteps(error as Error),
    );
    this.#source.finished();
  }

  #start(client: Client): void {
    relayEvents(client, this.#standIn);
    // A step may add another, which must not overtake those that wait.
    for (const step of this.#steps ?? []) attempt(step, client);
    this.#steps = [];
    this.#client = client;
    this.#giveBack?.(client);
  }

  #failSteps(error: Error): void {
    this.#failure ??= error;
    for (const step of this.#steps?.splice(0) ?? []) process.nextTick(() => step.fail(error));
  }
}

function attempt<Client>(step: Step<Client>, client: Client): void {
  try {
    step.run(client);
  } catch (error) {
    process.nextTick(() => step.fail(error as Error));
  }
}

/** Listeners stay on the stand-in, which hears the connection's events for as long as the borrow lasts. */
function relayEvents(client: EventEmitter, standIn: EventEmitter): void {
  const relayed = new Set<string | symbol>(['newListener', 'removeListener']);
  const relay = (event: string | symbol) => {
    if (relayed.has(event)) return;
    relayed.add(event);
    client.on(
      event,
      (...args: unknown[]) => standIn.listenerCount(event) > 0 && standIn.emit(event, ...args),
    );
  };
  standIn.eventNames().forEach(relay);
  standIn.on('newListener', relay);
}
