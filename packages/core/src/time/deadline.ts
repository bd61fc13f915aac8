import { PoolError } from '../errors.js';
import type { Clock, Timer } from './clock.js';

/** A timer that is this late shows that the process was not running. */
const STALL_MS = 20;
const LONGEST_GRACE_MS = 1000;

/** Knows of stalls that make no deadline late, because they end just before it. */
export interface Stalls {
  readonly lastStall: { readonly ms: number; readonly endedAt: number };
}

/** The wait that a deadline ends. */
interface Span {
  readonly timeoutMs: number;
  readonly stalls: Stalls | undefined;
}

/**
 * Calls `expire` at `dueAt`, never before. After a blocked event loop or a frozen process, timers run
 * ahead of the replies that arrived meanwhile, so a late deadline gives back the lost time, once.
 */
export class Deadline {
  readonly #clock: Clock;
  readonly #expire: () => void;
  #timer: Timer | undefined;
  readonly #span: Span | undefined;

  constructor(clock: Clock, dueAt: number, expire: () => void, span?: Span) {
    this.#span = span;
    this.#clock = clock;
    this.#expire = expire;
    if (dueAt !== Infinity) this.#arm(dueAt);
  }

  cancel(): void {
    this.#timer?.cancel();
  }

  #arm(dueAt: number): void {
    const clock = this.#clock;
    const armedAt = clock.now();
    this.#timer = clock.after(Math.max(0, dueAt - armedAt), () => {
      const lateMs = clock.now() - Math.max(dueAt, armedAt);
      if (lateMs < 0) return this.#arm(dueAt);
      const graceMs = this.#graceMs(dueAt, lateMs);
      if (graceMs < STALL_MS && lateMs < STALL_MS) this.#expire();
      else this.#timer = clock.after(graceMs, this.#expire);
    });
  }

  #graceMs(dueAt: number, lateMs: number): number {
    const { timeoutMs = Infinity, stalls } = this.#span ?? {};
    const longestMs = Math.min(timeoutMs, LONGEST_GRACE_MS);
    const { ms = 0, endedAt = -Infinity } = stalls?.lastStall ?? {};
    const lostMs = Math.min(ms, endedAt - (dueAt - timeoutMs), longestMs) || 0;
    return Math.max(Math.min(lateMs, longestMs), endedAt + lostMs - this.#clock.now());
  }
}

/** Bounds one driver call. At the deadline, or when `controller` aborts, it rejects whatever the call does. */
export function bounded<T>(
  clock: Clock,
  timeoutMs: number,
  what: string,
  call: (signal: AbortSignal) => Promise<T>,
  controller = new AbortController(),
): Promise<T> {
  const { signal } = controller;
  const deadline = new Deadline(clock, clock.now() + timeoutMs, () =>
    controller.abort(driverTimeout(what, timeoutMs)),
  );
  return new Promise<T>((resolve, reject) => {
    signal.addEventListener('abort', () => reject(signal.reason as unknown));
    call(signal).then(resolve, reject);
  }).finally(() => deadline.cancel());
}

export function driverTimeout(what: string, timeoutMs: number): PoolError {
  return new PoolError('POOL_DRIVER_TIMEOUT', `${what} got no answer within ${Math.round(timeoutMs)} ms`);
}

export function sleep(clock: Clock, delayMs: number): Promise<void> {
  return new Promise((resolve) => clock.after(delayMs, resolve));
}
