import { setTimeout as sleep } from 'node:timers/promises';
import { sql, type Pool } from '@pool/core';

/** Callers that keep asking the database to repeat a number, and check that they get their own back. */
export class Load {
  asked = 0;
  answered = 0;
  /** Statements that failed because their link was cut. Their callers asked again. */
  interrupted = 0;
  linksBeingCut = false;
  firstFailure: unknown;
  readonly #pool: Pool;
  #callers: Promise<void>[] = [];
  #running = true;

  constructor(pool: Pool) {
    this.#pool = pool;
  }

  add(callers: number): void {
    for (let count = 0; count < callers; count++) this.#callers.push(this.#keepAsking());
  }

  async stop(): Promise<void> {
    this.#running = false;
    await Promise.all(this.#callers);
  }

  async #keepAsking(): Promise<void> {
    while (this.#running) {
      const number = ++this.asked;
      try {
        const answer = await this.#ask(number).catch((error: unknown) => this.#askAgain(number, error));
        if (answer !== number) throw new Error(`Caller ${number} got the answer ${answer}.`);
        this.answered++;
      } catch (error) {
        this.firstFailure ??= error;
      }
      await sleep(Math.random() * 100);
    }
  }

  async #ask(number: number): Promise<number> {
    const question = sql`select ${number} as answer`;
    if (number % 2 === 0) return Number((await this.#pool.query(question)).rows[0]?.answer);

    await using lease = await this.#pool.acquire();
    const { rows } = await lease.query(question);
    await sleep(Math.random() * 40); // Stands for work done while holding the connection.
    return Number(rows[0]?.answer);
  }

  /** The pool never repeats a statement that may have run. A caller knows that its read is harmless. */
  #askAgain(number: number, error: unknown): Promise<number> {
    if (!this.linksBeingCut) throw error;
    this.interrupted++;
    return this.#ask(number).catch((again: unknown) => this.#askAgain(number, again));
  }
}
