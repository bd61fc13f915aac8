import { describeError, PoolError } from './errors.js';
import type { LeaseInfo } from './stats.js';

export type EvictReason =
  | 'lifetime'
  | 'idle'
  | 'surplus'
  | 'soft-evict'
  | 'requested'
  | 'read-only'
  | 'lost'
  | 'fatal-error'
  | 'probe-failed'
  | 'reset-failed'
  | 'set-up-failed'
  | 'cancel-failed'
  | 'released-busy'
  | 'replaced'
  | 'silent'
  | 'budget'
  | 'connect-abandoned'
  | 'reclaimed'
  | 'pool-closed';

interface EventDetails {
  connect: { connectionId: number; durationMs: number };
  connectFailed: { error: unknown; durationMs: number };
  /** A connection is being closed. */
  evict: { connectionId: number; reason: EvictReason; ageMs: number; error?: unknown };
  /** A lease is overdue. It stays with its holder. */
  leak: LeaseInfo;
  leakReturned: LeaseInfo;
  /** `close()` took a lease back. */
  reclaim: LeaseInfo;
  timeout: { error: Error };
  reset: { connectionId: number };
  batch: { size: number };
  /** A statement has ended. Unlike other events, it comes at once and in its caller's async context. */
  query: QueryDetails;
  /** `close()` has been called. */
  closing: object;
  /** The pool has closed. */
  close: object;
}

interface QueryDetails {
  /** With its literals replaced by `?`. Bound values are never shown. */
  text: string;
  /** The wait for a connection. For a lease or transaction, the first statement has it. */
  waitMs: number;
  durationMs: number;
  rowCount: number | undefined;
  /** `undefined` if the statement succeeded. */
  error: unknown;
}

const EVENT_NAMES: readonly string[] = Object.keys({
  connect: 0,
  connectFailed: 0,
  evict: 0,
  leak: 0,
  leakReturned: 0,
  reclaim: 0,
  timeout: 0,
  reset: 0,
  batch: 0,
  query: 0,
  closing: 0,
  close: 0,
} satisfies Record<keyof EventDetails, 0>);

export type PoolEvents = { [E in keyof EventDetails]: EventDetails[E] & { pool: string } };
export type PoolListener<E extends keyof PoolEvents> = (event: PoolEvents[E]) => unknown;

/** Times each borrow. Unlike events, these hooks are on the acquire path. */
export interface PoolObserver {
  /** Runs in the caller's async context, and gives the function to call when the wait ends. */
  acquiring(): (waitedMs: number, error?: unknown) => void;
  released(heldMs: number): void;
  /** Several reads have left as one borrow. */
  batched?(size: number): void;
}

/** Typed notifications. A listener that throws or rejects becomes a process warning. */
export class Events {
  /** Statements are timed only while this is true. */
  wantsQueries = false;
  readonly #pool: string;
  readonly #listeners = new Map<string, readonly PoolListener<never>[]>();

  constructor(pool: string) {
    this.#pool = pool;
  }

  on<E extends keyof PoolEvents>(name: E, listener: PoolListener<E>): void {
    if (!EVENT_NAMES.includes(name) || typeof listener !== 'function') {
      const problem = EVENT_NAMES.includes(name)
        ? `the listener for "${name}" must be a function.`
        : `there is no event "${name}". The events are ${EVENT_NAMES.join(', ')}.`;
      throw new PoolError('POOL_INVALID_OPTION', problem, { pool: this.#pool });
    }
    this.#listeners.set(name, [...(this.#listeners.get(name) ?? []), listener]);
    this.wantsQueries = this.isHeard('query');
  }

  off<E extends keyof PoolEvents>(name: E, listener: PoolListener<E>): void {
    const rest = this.#listeners.get(name)?.filter((other) => other !== listener);
    if (rest?.length) this.#listeners.set(name, rest);
    else this.#listeners.delete(name);
    this.wantsQueries = this.isHeard('query');
  }

  isHeard(name: keyof PoolEvents): boolean {
    return this.#listeners.has(name);
  }

  /** Returns whether anybody listens. Listeners run a microtask later, never inside a change of state. */
  emit<E extends keyof PoolEvents>(name: E, details: EventDetails[E]): boolean {
    const listeners = this.#listeners.get(name);
    if (listeners === undefined) return false;
    const event = { pool: this.#pool, ...details } as never;
    for (const listener of listeners) {
      Promise.resolve(event)
        .then(listener)
        .catch((error: unknown) => this.hookFailed(`a "${name}" listener`, error));
    }
    return true;
  }

  emitQuery({ text, waitMs, durationMs, rowCount, error }: QueryDetails): void {
    const event = { pool: this.#pool, text, waitMs, durationMs, rowCount, error } as never;
    const failed = (thrown: unknown) => this.hookFailed('a "query" listener', thrown);
    for (const listener of this.#listeners.get('query') ?? []) {
      try {
        const outcome = listener(event);
        if (outcome instanceof Promise) outcome.catch(failed);
      } catch (thrown) {
        failed(thrown);
      }
    }
  }

  hookFailed(hook: string, error: unknown): void {
    this.warn('POOL_HOOK_FAILED', `${hook} threw: ${describeError(error)}`);
  }

  warn(code: string, message: string): void {
    process.emitWarning(`Pool "${this.#pool}": ${message}`, { type: 'PoolWarning', code });
  }
}
