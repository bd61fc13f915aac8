import type { Statement } from '../driver.js';

/**
 * A stock pool's connect event fires once per connection, so a drop-in records the statements of its
 * listeners and sends them again after each reset. Only what a reset undoes is kept: a row that a
 * listener wrote to a real table must not be written twice.
 */
export class SetUpLog<Call> {
  readonly #calls: Call[] = [];
  #hasTemporaryTable = false;

  /** Call it for each statement that succeeded, in order. */
  record(statement: Statement, call: Call): void {
    this.#hasTemporaryTable ||= /\bcreate\s+(\w+\s+)?temp(orary)?\b/i.test(statement.text);
    if (!statement.harmless || (this.#hasTemporaryTable && statement.kind === 'write'))
      this.#calls.push(call);
  }

  async replay(send: (call: Call) => Promise<unknown>): Promise<void> {
    for (const call of this.#calls) await send(call);
  }
}
