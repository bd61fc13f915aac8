import type { Statement } from '@pool/core';
import { performance } from 'node:perf_hooks';
import { wordsOf } from './hidden-code.js';
import { namesIn, sourcesOf, type Query } from './sources.js';

const RENEW_AFTER_MS = 1000;
const MOST_VERDICTS = 1000;

/**
 * Where sequences are cached, hiding the last ids ahead of every function call would waste a block of numbers
 * each time. This knows which calls lead to no code that reads one. One server's connections share it.
 */
export class IdReaders {
  readonly #verdicts = new Map<string, { reads: boolean; renewAt: number }>();
  #waiting: readonly string[] | undefined = undefined;

  get hasWaiting(): boolean {
    return this.#waiting !== undefined;
  }

  /** True for a call that has not been looked up yet. */
  mayRead(statement: Statement): boolean {
    const words = wordsOf([statement]);
    const verdict = this.#verdicts.get(words.join());
    if (verdict === undefined || verdict.renewAt < performance.now()) this.#waiting = words;
    return verdict?.reads ?? true;
  }

  async lookUp(query: Query): Promise<void> {
    const words = this.#waiting;
    if (words === undefined) return;
    this.#waiting = undefined;
    if (this.#verdicts.size >= MOST_VERDICTS) this.forget();
    const verdict = this.#verdicts.get(words.join()) ?? { reads: true, renewAt: 0 };
    verdict.renewAt = performance.now() + RENEW_AFTER_MS;
    this.#verdicts.set(words.join(), verdict);
    const names = new Set([...words, ...namesIn(await sourcesOf(query, words, false))]);
    // Code that generates an id reads its own.
    const generates = names.has('insert') || names.has('nextval');
    verdict.reads = !generates && (names.has('lastval') || names.has('currval'));
  }

  forget(): void {
    this.#verdicts.clear();
  }
}
