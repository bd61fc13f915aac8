import pg from 'pg';
import type { ClientInternals, Queued } from './internals.js';
import type { TransactionStatus } from './wire/exchange.js';

/** Work of the pool's that takes its turn in pg's queue, and so keeps its place among pg's own queries. */
export abstract class Turn implements Queued {
  /** True if it ends only when its reader goes on. */
  readonly isStream: boolean = false;
  abstract submit(): void;
  /** pg calls this when the link is gone. */
  abstract handleError(error: unknown): void;
  /** pg calls this when the turn is over, before it starts the next. */
  abstract handleReadyForQuery(): void;
}

/** Called as a query joins the queue. It gives what to do in place of `submit` when its turn comes. */
export type Admit = (query: Queued) => (submit: () => unknown) => unknown;

/** A client's queue of queries. It sees each query, whichever way it came. */
export class ClientQueue {
  /** What was last sent, until its ReadyForQuery. */
  active: Queued | undefined = undefined;
  readonly #internals: ClientInternals;
  /** The running query has failed or given its last row, and only ReadyForQuery is still to come. */
  #isOver = false;
  #capturing = false;
  #captured: Queued | undefined = undefined;

  constructor(internals: ClientInternals, admit: Admit) {
    this.#internals = internals;
    const { queue, wire } = internals;
    const push = (query: Queued): number => {
      if (this.#capturing && query instanceof pg.Query) {
        this.#capturing = false;
        this.#captured = query;
        return queue.length;
      }
      this.#watch(query, admit(query));
      return Array.prototype.push.call(queue, query);
    };
    Object.defineProperty(queue, 'push', { value: push });
    wire.prependListener('readyForQuery', () => {
      this.active = undefined;
      this.#isOver = false;
    });
    wire.prependListener('errorMessage', () => (this.#isOver = true));
    wire.on('commandComplete', () => (this.#isOver ||= isStream(this.active)));
  }

  /** What the queue is doing, or `undefined` if nothing. `unseen` does not count. */
  work(unseen?: Queued): 'settling' | 'busy' | 'streaming' | undefined {
    const { isReady, queue } = this.#internals;
    const { active } = this;
    if (queue.length === 0) {
      if (isReady || (active !== undefined && active === unseen)) return undefined;
      if (this.#isOver) return 'settling';
    }
    const stream = isStream(active) && !this.#isOver ? active : queue.find(isStream);
    return !stream || ('writableEnded' in stream && stream.writableEnded) ? 'busy' : 'streaming';
  }

  /** Past `client.query`, so that no tracer or timer sees it. */
  add(query: Queued): void {
    const { queue } = this.#internals;
    if (query instanceof Turn) Array.prototype.push.call(queue, query);
    else queue.push(query);
    this.#internals.advance();
  }

  /** pg has not seen the answer to a turn, so it is told that the server is ready. */
  endTurn(status: TransactionStatus): void {
    this.#internals.wire.emit('readyForQuery', { name: 'readyForQuery', length: 5, status });
  }

  /** Fails a query of pg's whose turn it is, and that the server has not run. */
  failTurn(error: unknown, status: TransactionStatus): void {
    try {
      this.#internals.wire.emit('errorMessage', error);
    } finally {
      this.endTurn(status);
    }
  }

  /** Runs `call`, and takes the query that it hands to pg, for the pool to send. */
  capture(call: () => void): Queued | undefined {
    this.#capturing = true;
    try {
      call();
      return this.#captured;
    } finally {
      this.#capturing = false;
      this.#captured = undefined;
    }
  }

  #watch(query: Queued, onTurn: ReturnType<Admit>): void {
    const own = Object.getOwnPropertyDescriptor(query, 'submit');
    const value = (wire: ClientInternals['wire']) => {
      if (own === undefined) Reflect.deleteProperty(query, 'submit');
      else Object.defineProperty(query, 'submit', own);
      this.active = query;
      return onTurn(() => query.submit(wire));
    };
    Object.defineProperty(query, 'submit', { value, configurable: true, writable: true });
  }
}

function isStream(query: Queued | undefined): boolean {
  if (query === undefined) return false;
  if (query instanceof Turn) return query.isStream;
  // Another copy of pg has a Query class of its own.
  return !('requiresPreparation' in query);
}
