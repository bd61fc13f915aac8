import type { Environment } from '../environment.js';
import type { CallOptions } from '../options.js';
import { Watch, type PendingCall } from '../time/watch.js';

/** What may cut a statement short. */
export interface Limits {
  readonly signal: AbortSignal | undefined;
  readonly dueAt: number;
  /** A `timeoutMs` was given, if only an infinite one, and takes the place of `queryTimeoutMs`. */
  readonly timed: boolean;
  /** The limits of the transaction that the statement is in. */
  readonly outer: Limits | undefined;
}

export function limitsOf(
  options: CallOptions | undefined,
  since: number,
  outer?: Limits,
): Limits | undefined {
  if (options?.signal === undefined && options?.timeoutMs === undefined) return outer;
  const { signal, timeoutMs } = options;
  const dueAt = Math.min(since + (timeoutMs ?? Infinity), outer?.dueAt ?? Infinity);
  return { signal, dueAt, timed: timeoutMs !== undefined || outer?.timed === true, outer };
}

function signalsOf(limits: Limits | undefined): AbortSignal[] {
  if (limits === undefined) return [];
  return [...(limits.signal ? [limits.signal] : []), ...signalsOf(limits.outer)];
}

export function isExceeded(env: Environment, limits: Limits): boolean {
  return env.clock.now() >= limits.dueAt || signalsOf(limits).some((signal) => signal.aborted);
}

export function throwIfExceeded(env: Environment, limits: Limits): void {
  for (const signal of signalsOf(limits)) signal.throwIfAborted();
  if (isExceeded(env, limits)) throw env.queryTimedOut();
}

/** The limits of a call that has just got its connection. */
export function limitsAfterWait(
  env: Environment,
  options: CallOptions | undefined,
  askedAt: number,
): Limits | undefined {
  if (options?.signal === undefined && options?.timeoutMs === undefined) return undefined;
  // A caller served after its deadline was given back the time of a stalled event loop.
  const now = env.clock.now();
  return limitsOf(options, now >= askedAt + (options.timeoutMs ?? Infinity) ? now : askedAt);
}

/** Throws if the limits are already exceeded. */
export function watchLimits(env: Environment, limits: Limits, call: PendingCall): Watch {
  throwIfExceeded(env, limits);
  return new Watch(call, signalsOf(limits)).until(env.clock, limits.dueAt);
}

/** Stops waiting for `work` at the limits. The work itself cannot be stopped. */
export function within<T>(env: Environment, limits: Limits, work: () => Promise<T> | T): Promise<T> {
  return new Promise((resolve, reject) => {
    const interrupt = (reason: unknown) => {
      watch.stop();
      reject(reason);
    };
    const watch = watchLimits(env, limits, { interrupt, timeOut: () => interrupt(env.queryTimedOut()) });
    Promise.resolve()
      .then(work)
      .then((result) => {
        watch.stop();
        resolve(result);
      }, interrupt);
  });
}
