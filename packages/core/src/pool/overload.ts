/** This many callers cut off within this time are no coincidence. */
const CUT_OFFS = 2;
const WINDOW_MS = 1000;
/** A waiter that has outlasted the others' patience by this factor has a longer deadline, or none. */
const PATIENT_FACTOR = 1.5;
/** Lets the patience that was seen fade, so that one very patient caller does not set it for good. */
const FADE = 0.99;

/**
 * Notices when first in, first out has stopped working: each caller gets its connection just before its
 * deadline, and is cut off. The queue then serves the newest first, until callers stop giving up.
 */
export class Overload {
  active = false;
  #cutOffs = 0;
  #lastAt = -Infinity;
  /** How long callers have lately waited before they gave up. */
  #patienceMs = 0;

  /** A caller ran out of time after it had been served. */
  cutOff(now: number, waitedMs: number, ranMs: number): void {
    // One that had most of its time to run was just slow.
    if (waitedMs <= ranMs / 2) return;
    if (!this.active && now - this.#lastAt > WINDOW_MS) this.#cutOffs = this.#patienceMs = 0;
    this.#noteGivingUp(now, waitedMs + ranMs);
    if (++this.#cutOffs >= CUT_OFFS) this.active = true;
  }

  /** A caller gave up while it waited. */
  gaveUp(now: number, waitedMs: number): void {
    if (this.active) this.#noteGivingUp(now, waitedMs);
  }

  /** Whether a caller that has waited this long will still have time to run. */
  isPatient(waitedMs: number): boolean {
    return waitedMs > PATIENT_FACTOR * this.#patienceMs;
  }

  review(now: number, waiting: number): void {
    if (waiting > 0 && now - this.#lastAt < Math.max(WINDOW_MS, this.#patienceMs)) return;
    this.active = false;
    this.#cutOffs = 0;
  }

  #noteGivingUp(now: number, afterMs: number): void {
    this.#lastAt = now;
    this.#patienceMs = Math.max(afterMs, FADE * this.#patienceMs);
  }
}
