import type { SessionWord, Syntax } from './dialect.js';
import * as vocabulary from './vocabulary.js';

/** A dialect's words, ready for look-up. */
export interface Lexicon {
  readonly syntax: Syntax;
  readonly knownCalls: ReadonlySet<string>;
  readonly roles: ReadonlyMap<string, SessionWord>;
  readonly statementStarts: ReadonlySet<string> | undefined;
  readonly worthReading: RegExp;
}

const lexicons = new WeakMap<Syntax, Lexicon>();

export function lexiconOf(syntax: Syntax): Lexicon {
  let lexicon = lexicons.get(syntax);
  if (lexicon !== undefined) return lexicon;
  const roles = new Map(Object.entries(syntax.sessionWords ?? {}));
  const notable = [...roles].filter(([, role]) => ['lock', 'earlier-result', 'last-id'].includes(role));
  lexicon = {
    syntax,
    roles,
    knownCalls: new Set([
      ...vocabulary.SYNTAX_WORDS,
      ...vocabulary.STANDARD_FUNCTIONS,
      ...(syntax.knownFunctions ?? []),
    ]),
    statementStarts: syntax.statementStarts && new Set(syntax.statementStarts),
    worthReading: new RegExp(notable.map(([word]) => word).join('|') || '(?!)', 'i'),
  };
  lexicons.set(syntax, lexicon);
  return lexicon;
}
