import type { Clock } from './clock.js';
import { Deadline } from './deadline.js';

/** One listener per signal: an EventTarget's own list makes n callers on one signal cost n². */
const callsBySignal = new WeakMap<AbortSignal, Set<PendingCall>>();

function abortCalls(this: AbortSignal): void {
  for (const call of callsBySignal.get(this) ?? []) call.interrupt(this.reason);
}

/** A caller's call that its signal or its own deadline can cut short. */
export abstract class PendingCall {
  private signals: readonly AbortSignal[] | undefined = undefined;
  private deadline: Deadline | undefined = undefined;

  /** Rejects the caller, and withdraws or cancels the work. */
  abstract interrupt(reason: unknown): void;

  protected abstract timeOut(): void;

  watchSignals(signals: readonly AbortSignal[]): void {
    this.signals = signals;
    for (const signal of signals) {
      let calls = callsBySignal.get(signal);
      if (calls === undefined) callsBySignal.set(signal, (calls = new Set()));
      if (calls.size === 0) signal.addEventListener('abort', abortCalls);
      calls.add(this);
    }
  }

  watchDeadline(clock: Clock, dueAt: number): void {
    this.deadline = new Deadline(clock, dueAt, () => this.timeOut());
  }

  protected stopWatching(): void {
    this.deadline?.cancel();
    if (this.signals === undefined) return;
    for (const signal of this.signals) {
      const calls = callsBySignal.get(signal);
      if (calls?.delete(this) && calls.size === 0) signal.removeEventListener('abort', abortCalls);
    }
  }
}
