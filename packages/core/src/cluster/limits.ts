import type { CallOptions } from '../options.js';
import type { Clock } from '../time/clock.js';

/** Gives a call's options with the time that is left, so that its steps share one deadline. */
export type Limits<O extends CallOptions = CallOptions> = () => O;

export function limitsOf<O extends CallOptions>(clock: Clock, options: O): Limits<O> {
  if (options.timeoutMs === undefined) return () => options;
  const dueAt = clock.now() + options.timeoutMs;
  return () => ({ ...options, timeoutMs: Math.max(0, dueAt - clock.now()) });
}
