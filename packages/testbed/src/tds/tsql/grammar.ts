import type { Result } from './catalog.js';
import type { Frame, Statement } from './execution.js';
import type { Tokens } from './tokens.js';

interface Grammar {
  query(tokens: Tokens): (frame: Frame) => Result;
  statements(tokens: Tokens): Statement[];
  batch(source: string): Statement[];
}

/** The rules that their own parts refer back to, as a subquery does. statements.ts fills them in. */
export const grammar = {} as Grammar;
