import { setImmediate } from 'node:timers/promises';
import type { Clock } from '../../src/time/clock.js';

const HANG_AFTER_MS = 120_000;

/** Records how a promise ends, so that a test can look at it without awaiting it. */
export function track(promise) {
  const call = { state: 'pending', value: undefined, error: undefined };
  promise.then(
    (value) => Object.assign(call, { state: 'resolved', value }),
    (error) => Object.assign(call, { state: 'rejected', error }),
  );
  return call;
}

/** Time that moves only when told to. As in Node, overdue timers run before overdue I/O. */
export class FakeClock implements Clock {
  wokeAt = -Infinity;
  /** What `random` gives. 0 means no jitter. */
  jitter = () => 0;
  #now = 0;
  #stalledMs = 0;
  #timers = new Set();

  now = () => this.#now;
  idleMs = () => this.#now - this.#stalledMs;
  recent = () => this.#now;
  moment = () => ({ at: this.#now });
  random = () => this.jitter();

  after(delayMs, callback, keepsProcessAlive = false) {
    const timer = { at: this.#now + Math.max(1, Math.ceil(delayMs)), callback, keepsProcessAlive, io: false };
    this.#timers.add(timer);
    return { cancel: () => void this.#timers.delete(timer) };
  }

  /** A reply that arrives from the network. */
  io(delayMs) {
    return new Promise((callback) => this.#timers.add({ at: this.#now + delayMs, callback, io: true }));
  }

  get pendingTimers() {
    return [...this.#timers].filter((timer) => !timer.io).length;
  }

  get keepsProcessAlive() {
    return [...this.#timers].some((timer) => timer.keepsProcessAlive);
  }

  /** A blocked event loop: time passes and nothing runs. */
  stall(ms) {
    this.#now += ms;
    this.#stalledMs += ms;
  }

  async advance(ms = 0) {
    const until = this.#now + ms;
    do await setImmediate();
    while (this.#fireNext(until));
    this.#now = Math.max(this.#now, until);
  }

  /** Moves time until the promise settles, and passes on its outcome. */
  run = async (promise) => {
    const call = track(promise);
    const until = this.#now + HANG_AFTER_MS;
    do await setImmediate();
    while (call.state === 'pending' && this.#fireNext(until));
    if (call.state === 'pending') throw new Error('The call hangs.');
    return promise;
  };

  #fireNext(until) {
    let next;
    const dueAt = (timer) => Math.max(timer.at, this.#now);
    for (const timer of this.#timers) {
      if (timer.at > until) continue;
      if (!next || (dueAt(timer) - dueAt(next) || timer.io - next.io || timer.at - next.at) < 0) next = timer;
    }
    if (!next) return false;
    this.#timers.delete(next);
    this.#now = dueAt(next);
    next.callback();
    return true;
  }
}
