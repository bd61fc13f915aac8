import type { Engine } from '../engine.js';
import type { CallOptions } from '../options.js';
import { Watch, type PendingCall } from '../time/watch.js';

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

/** Throws if the limits are already exceeded. */
export function watchLimits(engine: Engine, limits: Limits, call: PendingCall): Watch {
  throwIfExceeded(engine, limits);
  return new Watch(call, signalsOf(limits)).until(engine.clock, limits.dueAt);
}

/** Stops waiting for `work` at the limits. The work itself cannot be stopped. */
export function within<T>(engine: Engine, limits: Limits, work: () => Promise<T> | T): Promise<T> {
  return new Promise((resolve, reject) => {
    const interrupt = (reason: unknown) => {
      watch.stop();
      reject(reason);
    };
    const watch = watchLimits(engine, limits, {
      interrupt,
      timeOut: () => interrupt(engine.queryTimedOut()),
    });
    Promise.resolve()
      .then(work)
      .then((result) => {
        watch.stop();
        resolve(result);
      }, interrupt);
  });
}
