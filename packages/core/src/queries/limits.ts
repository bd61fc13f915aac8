import type { CallOptions } from '../options.js';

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
