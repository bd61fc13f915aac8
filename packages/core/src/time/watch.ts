import type { Clock } from './clock.js';
import { Deadline } from './deadline.js';

/** A caller's call that its signal or its own deadline can cut short. */
export interface PendingCall {
  /** Rejects the caller, and withdraws or cancels the work. */
  interrupt(reason: unknown): void;
  timeOut(): void;
}

/** One listener per signal: an EventTarget's own list makes n callers on one signal cost n². */
const callsBySignal = new WeakMap<AbortSignal, Set<PendingCall>>();

function abortCalls(this: AbortSignal): void {
  for (const call of callsBySignal.get(this) ?? []) call.interrupt(this.reason);
}

/** Watches the signals and the deadline of one call. Most calls have neither, and need none. */
export class Watch {
  readonly #call: PendingCall;
  readonly #signals: readonly AbortSignal[];
  #deadline: Deadline | undefined;

  constructor(call: PendingCall, signals: readonly AbortSignal[]) {
    this.#call = call;
    this.#signals = signals;
    for (const signal of signals) {
      let calls = callsBySignal.get(signal);
      if (calls === undefined) callsBySignal.set(signal, (calls = new Set()));
      if (calls.size === 0) signal.addEventListener('abort', abortCalls);
      calls.add(call);
    }
  }

  until(clock: Clock, dueAt: number): this {
    this.#deadline = new Deadline(clock, dueAt, () => this.#call.timeOut());
    return this;
  }

  stop(): void {
    this.#deadline?.cancel();
    for (const signal of this.#signals) {
      const calls = callsBySignal.get(signal);
      if (calls?.delete(this.#call) && calls.size === 0) signal.removeEventListener('abort', abortCalls);
    }
  }
}
