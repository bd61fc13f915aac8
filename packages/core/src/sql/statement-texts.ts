import type { Syntax } from './dialect.js';
import { hintsOf } from './hints.js';
import { withoutValues } from './redact.js';
import type { Statement } from './statement.js';

/** Of one generation. A character takes up to two bytes, and a record about this many more. */
const GENERATION_BYTES = 2_000_000;
const RECORD_BYTES = 500;
const LONGEST_KEPT = 50_000;
const SHOWN_LENGTH = 4000;

export interface RememberedStatement extends Statement {
  /** The text has been looked up before. */
  repeats: boolean;
  /** The text as it may be logged, once it has been asked for. */
  shown: string | undefined;
}

/** Remembers recent statements, so that each text is read once. */
export class StatementTexts {
  readonly #syntax: Syntax;
  // Two generations bound the memory, and a hit on a hot statement costs a single lookup.
  #young = new Map<string, RememberedStatement>();
  #old = new Map<string, RememberedStatement>();
  #youngBytes = 0;

  constructor(syntax: Syntax) {
    this.#syntax = syntax;
  }

  lookUp(text: string): RememberedStatement {
    if (text.length > LONGEST_KEPT) return this.#read(text);
    const statement = this.#young.get(text);
    if (statement === undefined) return this.#remember(text);
    statement.repeats = true;
    return statement;
  }

  /** Without literals and comments. */
  show(statement: RememberedStatement): string {
    return (statement.shown ??= withoutValues(statement.text, this.#syntax, SHOWN_LENGTH));
  }

  #remember(text: string): RememberedStatement {
    // A slice of a long string would keep all of that alive, so the text is copied.
    const statement = this.#old.get(text) ?? this.#read(` ${text}`.slice(1));
    if (this.#youngBytes >= GENERATION_BYTES) {
      this.#old = this.#young;
      this.#young = new Map();
      this.#youngBytes = 0;
    }
    this.#youngBytes += 2 * text.length + RECORD_BYTES;
    this.#young.set(statement.text, statement);
    return statement;
  }

  #read(text: string): RememberedStatement {
    return Object.assign(hintsOf(text, this.#syntax), { text, repeats: false, shown: undefined });
  }
}
