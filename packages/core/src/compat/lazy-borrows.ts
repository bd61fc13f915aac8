import type { EventEmitter } from 'node:events';
import type { Environment } from '../environment.js';
import type { ConnectionPool } from '../pool/connection-pool.js';
import type { Lease } from '../session/queryable.js';
import type { Syntax } from '../sql/dialect.js';
import { StatementTexts } from '../sql/statement-texts.js';
import type { DropInCalls } from './drop-in-calls.js';
import { LazyBorrow, type CheckedOut, type LazySource } from './lazy-borrow.js';

export interface LazyOption {
  /** A client takes its connection at its first statement that may need one, so plain reads can be batched. */
  lazyBorrow?: boolean | string;
}

/** Gives the borrow behind a new lazy client. */
export type OpenLazily<Client extends CheckedOut> = (standIn: EventEmitter) => LazyBorrow<Client>;

interface Parts {
  readonly env: Environment;
  readonly calls: DropInCalls;
  readonly connections: Pick<ConnectionPool, 'bag' | 'lender'>;
  readonly syntax: Syntax;
}

/** As long as closing leaves an unused connection with its borrower. */
const END_WAITS_MS = 10_000;

/** Lends the lazy clients of one pool, and counts those that may still ask it for a connection. */
export class LazyBorrows<Client extends CheckedOut> {
  readonly #parts: Parts;
  readonly #source: LazySource<Client>;
  #unfinished = 0;
  #onAllFinished: (() => void) | undefined;
  #switchedOff = false;

  constructor(parts: Parts, wrap: (lease: Lease) => Client) {
    const { calls, env, syntax } = parts;
    // Apart from the pool's own, to which a second look would show a text as one that repeats.
    const texts = new StatementTexts(syntax);
    this.#parts = parts;
    this.#source = {
      hints: (text) => texts.lookUp(text),
      read: (text, values, native, caller) => calls.query(text, values, native, caller),
      checkOut: (caller) => calls.checkOut(wrap, caller),
      finished: () => {
        if (--this.#unfinished === 0) this.#onAllFinished?.();
      },
      missedId: () => this.#giveUp(),
      error: (code, message) => env.error(code, message),
    };
  }

  /** With no connection, a borrow is an ordinary one: that is how programs find out that a database is down. */
  get isOn(): boolean {
    const { calls, connections } = this.#parts;
    return (
      !this.#switchedOff && connections.bag.entries.size > 0 && !connections.lender.closing && !calls.ending
    );
  }

  /** For a pool whose clients have something that a lazy one cannot show. */
  switchOff(): void {
    this.#switchedOff = true;
  }

  /** `make` builds the driver's lazy client. In an ambient transaction there is a connection already. */
  lend(make: (open: OpenLazily<Client>) => object): Promise<Client> {
    try {
      const caller = this.#parts.calls.readCaller();
      if (caller.context.frame !== undefined) return this.#source.checkOut(caller);
      const client = make((standIn) => new LazyBorrow(this.#source, caller, standIn));
      this.#unfinished++;
      return Promise.resolve(client as Client);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Resolves when each lazy client has been released or has asked for its connection, or is taken for a leak. */
  drained(): Promise<void> | undefined {
    if (this.#unfinished === 0) return undefined;
    return new Promise((resolve) => {
      const limit = this.#parts.env.clock.after(END_WAITS_MS, resolve);
      this.#onAllFinished = () => {
        limit.cancel();
        resolve();
      };
    });
  }

  #giveUp(): void {
    if (this.#switchedOff) return;
    this.switchOff();
    const message =
      'lazyBorrow is off from now on: the program asked for the id of a connection during a read that had none ' +
      'of its own, as it would in order to cancel it. poolOptions.queryTimeoutMs cancels without an id.';
    this.#parts.env.events.warn('POOL_LAZY_BORROW_OFF', message);
  }
}
