import type { Answer } from './member.js';

const SPACING_MS = 25;
const MOST_KEPT = 256;

/** Where the primary was at earlier moments. That turns a lag in time into a position. */
export class History {
  #answers: Answer[] = [];

  add(answer: Answer): void {
    const last = this.#answers.at(-1);
    if (last?.server !== answer.server) this.#answers = [];
    else if (answer.askedAt - last.askedAt < SPACING_MS) return;
    // Thins the older half. A gap only makes a read ask for newer data than it needs.
    if (this.#answers.length >= MOST_KEPT) {
      this.#answers = this.#answers.filter((_, at) => at >= MOST_KEPT / 2 || at % 2 === 0);
    }
    this.#answers.push(answer);
  }

  /** The newest answer from no later than `time`. */
  until(time: number, newest: Answer): Answer | undefined {
    if (newest.askedAt <= time) return newest;
    const kept = this.#answers.findLast(({ askedAt }) => askedAt <= time);
    return kept?.server === newest.server ? kept : undefined;
  }

  /** The oldest answer that holds every commit from before `time`. It may be the newest, kept or not. */
  since(time: number, newest: Answer): Answer | undefined {
    const kept = this.#answers.find(({ askedAt }) => askedAt >= time);
    if (kept?.server === newest.server) return kept;
    return newest.askedAt >= time ? newest : undefined;
  }
}
