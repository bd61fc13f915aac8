import type { Statement } from '../driver.js';

const TEMPORARY_TABLE = /\bcreate\s+(?:\w+\s+)?temp(?:orary)?\s+table\s+(?:if\s+not\s+exists\s+)?([^\s(]+)/gi;
const WRITE_TARGET = /\b(?:(?:insert|replace|merge)\s+(?:ignore\s+)?into|update|delete\s+from)\s+([^\s(]+)/i;

/**
 * A stock pool's connect event fires once per connection, so a drop-in records the statements of its
 * listeners and sends them again after each reset. Only what a reset undoes is kept: a row that a
 * listener wrote to a real table must not be written twice.
 */
export class SetUpLog<Call> {
  readonly #calls: Call[] = [];
  readonly #temporaryTables = new Set<string>();

  /** Call it for each statement that succeeded, in order. */
  record({ text, kind, harmless }: Statement, call: Call): void {
    for (const [, name = ''] of text.matchAll(TEMPORARY_TABLE)) this.#temporaryTables.add(bare(name));
    const target = kind === 'write' ? WRITE_TARGET.exec(text)?.[1] : undefined;
    if (target === undefined ? !harmless : this.#temporaryTables.has(bare(target))) this.#calls.push(call);
  }

  async replay(send: (call: Call) => Promise<unknown>): Promise<void> {
    for (const call of this.#calls) await send(call);
  }
}

function bare(name: string): string {
  return name.replaceAll(/^.*\.|["`]/g, '').toLowerCase();
}
