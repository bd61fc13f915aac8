import type { ConnectContext } from '../driver.js';
import type { Environment } from '../environment.js';
import { ignore } from '../errors.js';
import { detached } from '../time/context.js';
import { bounded, sleep } from '../time/deadline.js';
import type { BudgetShare } from './budget.js';

/** Calls the driver's `connect`. */
export class Dialer {
  readonly #env: Environment;
  readonly #share: BudgetShare | undefined;
  readonly #context: ConnectContext;
  readonly #questions = new Set<AbortController>();

  constructor(env: Environment, share: BudgetShare | undefined) {
    const { name, pooler, sessionReset, statementCache } = env.config;
    this.#env = env;
    this.#share = share;
    this.#context = { poolName: name, pooler, sessionReset, statementCache };
  }

  async connect(signal: AbortSignal): Promise<unknown> {
    const { driver } = this.#env;
    signal.throwIfAborted();
    try {
      return await driver.connect(signal, this.#context);
    } catch (error) {
      const mayHelp = driver.errors?.refreshesCredentials && driver.errors.classify(error) === 'credentials';
      if (signal.aborted || !mayHelp) throw error;
      return driver.connect(signal, this.#context);
    }
  }

  /** Asks the server something over an extra connection, which is no part of the pool and closes at once. */
  ask<T>(timeoutMs: number, question: (connection: unknown, signal: AbortSignal) => Promise<T>): Promise<T> {
    const { clock } = this.#env;
    const controller = new AbortController();
    const work = (signal: AbortSignal) => this.#connectAndAsk(question, signal);
    const ask = () => bounded(clock, timeoutMs, 'the question', work, controller);
    this.#questions.add(controller);
    return detached(() => this.#share?.inTurn(ask, (ms) => sleep(clock, ms)) ?? ask()).finally(() =>
      this.#questions.delete(controller),
    );
  }

  abandonQuestions(): void {
    for (const controller of this.#questions) controller.abort();
  }

  async #connectAndAsk<T>(
    question: (connection: unknown, signal: AbortSignal) => Promise<T>,
    signal: AbortSignal,
  ): Promise<T> {
    const { driver } = this.#env;
    const connection = await this.connect(signal);
    const drop = () => driver.link?.destroy(connection);
    signal.addEventListener('abort', drop);
    try {
      driver.link?.unref?.(connection);
      signal.throwIfAborted();
      return await question(connection, signal);
    } finally {
      await driver.close(connection).catch(drop).catch(ignore);
    }
  }
}
