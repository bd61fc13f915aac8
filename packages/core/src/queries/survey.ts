import type { Engine } from '../engine.js';
import type { Entry } from '../lending/entry.js';
import { onlyAffectsSession } from './classify.js';
import type { TrackedStatement } from './statements.js';

/** Others may change the schema too. A slow survey is repeated less often, so that it stays a small load. */
const INTERVAL_MS = 10_000;
const INTERVAL_PER_SURVEY_MS = 500;
const WORD = /[\w$\x80-\uffff]+/g;

/** Knows which tables and views run code that a statement's text does not show: triggers, policies, functions. */
export class Survey {
  readonly #engine: Engine;
  /** Whether only writes run the code, by the longest word of each name. */
  #writesOnly = new Map<string, boolean>();
  /** Goes up when the findings change. */
  #number = 0;
  #dueAt = -Infinity;
  #schemaChanges = 0;
  #changesSurveyed = 0;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  /** A borrower may have changed the schema. Until the next survey, no statement is known to be harmless. */
  get outdated(): boolean {
    return this.#changesSurveyed < this.#schemaChanges;
  }

  schemaChanged(): void {
    if (this.#applies()) this.#schemaChanges++;
  }

  isDue(now: number): boolean {
    return (now >= this.#dueAt || this.outdated) && this.#applies();
  }

  async renew(entry: Entry): Promise<void> {
    const { clock, driver, faults } = this.#engine;
    const startedAt = clock.now();
    const changes = this.#schemaChanges;
    // Until the first survey is in, every new connection makes its own.
    if (this.#dueAt > -Infinity) this.#dueAt = startedAt + INTERVAL_MS;
    try {
      const found = new Map<string, boolean>();
      for (const { name, writesOnly } of (await driver.survey?.(entry.connection)) ?? []) {
        const word = wordsOf(name).reduce(
          (longest, next) => (next.length > longest.length ? next : longest),
          '',
        );
        found.set(word, writesOnly && found.get(word) !== false);
      }
      const known = this.#writesOnly;
      if (found.size !== known.size || [...found].some(([word, only]) => known.get(word) !== only))
        this.#number++;
      this.#writesOnly = found;
    } catch (error) {
      // A server that hides its catalogue can still be used.
      if (faults.isLost(entry, error)) throw error;
    } finally {
      const now = clock.now();
      this.#dueAt = now + Math.max(INTERVAL_MS, (now - startedAt) * INTERVAL_PER_SURVEY_MS);
      this.#changesSurveyed = Math.max(this.#changesSurveyed, changes);
    }
  }

  /** Treats a mention of such a relation like a call of an unknown function. Call it just before each use. */
  review(statement: TrackedStatement): void {
    if (statement.surveyed === this.#number) return;
    const { kind, harmless } = statement.traits;
    const runsCode = (word: string) => {
      const writesOnly = this.#writesOnly.get(word);
      return writesOnly === false || (writesOnly === true && kind !== 'read');
    };
    // The empty word stands for a name that has none.
    const opaque =
      harmless && !onlyAffectsSession(statement.traits) && ['', ...wordsOf(statement.text)].some(runsCode);
    statement.surveyed = this.#number;
    statement.harmless = harmless && !opaque;
    statement.kind = opaque && kind === 'read' ? 'write' : kind;
  }

  #applies(): boolean {
    return this.#engine.driver.survey !== undefined && this.#engine.settings.sessionReset === 'auto';
  }
}

function wordsOf(text: string): string[] {
  return text.toLowerCase().match(WORD) ?? [];
}
