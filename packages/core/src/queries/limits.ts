import type { Engine } from '../engine.js';
import type { CallOptions } from '../options.js';
import { PendingCall } from '../time/pending-call.js';

/** What may cut a statement short. */
export interface Limits {
  readonly signal: AbortSignal | undefined;
  readonly dueAt: number;
  /** The limits of the transaction that the statement is in. */
  readonly outer: Limits | undefined;
}

export function limitsOf(
  options: CallOptions | undefined,
  since: number,
  outer?: Limits,
): Limits | undefined {
  if (options?.signal === undefined && options?.timeoutMs === undefined) return outer;
  const dueAt = Math.min(since + (options.timeoutMs ?? Infinity), outer?.dueAt ?? Infinity);
  return { signal: options.signal, dueAt, outer };
}

export function signalsOf(limits: Limits | undefined): AbortSignal[] {
  if (limits === undefined) return [];
  return [...(limits.signal ? [limits.signal] : []), ...signalsOf(limits.outer)];
}

export function isExceeded(engine: Engine, limits: Limits): boolean {
  return engine.clock.now() >= limits.dueAt || signalsOf(limits).some((signal) => signal.aborted);
}

export function throwIfExceeded(engine: Engine, limits: Limits): void {
  for (const signal of signalsOf(limits)) signal.throwIfAborted();
  if (isExceeded(engine, limits)) throw engine.queryTimedOut();
}

/** The limits of a call that has just got its connection. */
export function limitsAfterWait(
  engine: Engine,
  options: CallOptions | undefined,
  askedAt: number,
): Limits | undefined {
  if (options === undefined) return undefined;
  // A caller served after its deadline was given back the time of a stalled event loop.
  const now = engine.clock.now();
  return limitsOf(options, now >= askedAt + (options.timeoutMs ?? Infinity) ? now : askedAt);
}

/** Stops waiting for `work` at the limits. The work itself cannot be stopped. */
export function within<T>(engine: Engine, limits: Limits, work: () => Promise<T> | T): Promise<T> {
  return new Promise((resolve, reject) => {
    throwIfExceeded(engine, limits);
    const wait = new LimitedWait(engine, reject);
    wait.watchSignals(signalsOf(limits));
    wait.watchDeadline(engine.clock, limits.dueAt);
    Promise.resolve()
      .then(work)
      .then(
        (result) => {
          wait.end();
          resolve(result);
        },
        (error: unknown) => wait.interrupt(error),
      );
  });
}

class LimitedWait extends PendingCall {
  readonly #engine: Engine;
  readonly #reject: (reason: unknown) => void;

  constructor(engine: Engine, reject: (reason: unknown) => void) {
    super();
    this.#engine = engine;
    this.#reject = reject;
  }

  end(): void {
    this.stopWatching();
  }

  interrupt(reason: unknown): void {
    this.end();
    this.#reject(reason);
  }

  protected timeOut(): void {
    this.interrupt(this.#engine.queryTimedOut());
  }
}
