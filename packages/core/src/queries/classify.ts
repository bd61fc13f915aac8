import type { Syntax } from './dialect.js';
import { QUOTED_NAME, TIME_LITERAL, tokenize } from './tokenize.js';
import * as vocabulary from './vocabulary.js';

export type StatementKind =
  /** Known to write nothing and lock no rows. */
  | 'read'
  /** Any other query, or an INSERT, UPDATE, DELETE or MERGE. */
  | 'write'
  | 'begin'
  /** COMMIT or ROLLBACK. */
  | 'end'
  | 'savepoint'
  /** Its only point is to change the session, as with SET and USE. */
  | 'session'
  | 'listen'
  | 'other';

export interface StatementTraits {
  readonly kind: StatementKind;
  /** Known to leave the session as it was, apart from a transaction. */
  readonly harmless: boolean;
  /** One query or write that means the same whenever it is parsed. */
  readonly preparable: boolean;
}

const UNKNOWN: StatementTraits = { kind: 'other', harmless: false, preparable: false };
const SESSION_KINDS = new Set<StatementKind>(['begin', 'end', 'savepoint', 'session', 'listen']);

/** True if the statement does nothing that outlasts the session it runs in. */
export function onlyAffectsSession(traits: StatementTraits): boolean {
  return SESSION_KINDS.has(traits.kind);
}

/** Judges SQL by its words alone. Whatever it does not recognise may change the session. */
export class Classifier {
  readonly #syntax: Syntax;
  readonly #harmlessCalls: Set<string>;
  readonly #unbatchableCalls: Set<string>;
  readonly #unsafeWords: Set<string>;

  constructor(syntax: Syntax) {
    const { SYNTAX_WORDS, STANDARD_FUNCTIONS } = vocabulary;
    this.#syntax = syntax;
    this.#harmlessCalls = new Set([
      ...SYNTAX_WORDS,
      ...STANDARD_FUNCTIONS,
      ...(syntax.harmlessFunctions ?? []),
    ]);
    this.#unbatchableCalls = new Set(syntax.unbatchableFunctions);
    this.#unsafeWords = new Set([':=', ...(syntax.unsafeWords ?? []), ...(syntax.unsafeNames ?? [])]);
  }

  classify(text: string): StatementTraits {
    const tokens = tokenize(text, this.#syntax);
    if (tokens === undefined) return UNKNOWN;
    const parts: StatementTraits[] = [];
    for (let start = 0, end; start < tokens.length; start = end + 1) {
      end = tokens.indexOf(';', start);
      if (end === -1) end = tokens.length;
      if (end > start) parts.push(this.#classifyOne(tokens.slice(start, end)));
    }
    const [first = UNKNOWN] = parts;
    if (parts.length <= 1) return first;
    const harmless = parts.every((part) => part.harmless && part.kind !== 'session');
    if (!parts.every(onlyAffectsSession)) return { kind: 'other', harmless, preparable: false };
    return {
      kind: parts.some((part) => part.kind === 'listen') ? 'listen' : 'session',
      harmless,
      preparable: false,
    };
  }

  #classifyOne(tokens: string[]): StatementTraits {
    const [command = ''] = tokens;
    if (vocabulary.QUERY_COMMANDS.has(command)) return this.#classifyQuery(tokens, false);
    if (vocabulary.WRITE_COMMANDS.has(command)) return this.#classifyQuery(tokens, true);
    const kind = controlKind(tokens);
    const setsMode =
      this.#syntax.scopedSetTransaction === true &&
      command === 'set' &&
      tokens[1] === 'transaction' &&
      isBare(tokens);
    return {
      kind,
      harmless: setsMode || kind === 'begin' || kind === 'end' || kind === 'savepoint',
      preparable: false,
    };
  }

  #classifyQuery(tokens: string[], writes: boolean): StatementTraits {
    const mayHideStatement = this.#syntax.optionalSemicolons === true;
    let harmless = true;
    let preparable = true;
    let setIsExpected = false;
    for (let at = 0; at < tokens.length; at++) {
      const token = tokens[at] ?? '';
      if (token === '(') {
        const name = calledName(tokens, at);
        if (name === undefined || this.#harmlessCalls.has(name)) continue;
        writes = true;
        harmless &&= this.#unbatchableCalls.has(name);
      } else if (vocabulary.WRITE_WORDS.has(token)) {
        writes = true;
        setIsExpected = token === 'update';
      } else if (token === 'into') {
        // SELECT ... INTO makes a table or sets variables, and is not a plain query.
        if (!isWriteTarget(tokens, at)) return UNKNOWN;
      } else if (token === 'set') {
        if (mayHideStatement && !setIsExpected) return UNKNOWN;
        setIsExpected = false;
      } else if (token === TIME_LITERAL) {
        preparable = false;
      } else if (this.#unsafeWords.has(token) || (token === 'next' && tokens[at + 1] === 'value')) {
        return UNKNOWN;
      }
    }
    return { kind: writes ? 'write' : 'read', harmless, preparable };
  }
}

function controlKind(tokens: string[]): StatementKind {
  const [command, second] = tokens;
  const bare = isBare(tokens);
  if (bare && (command === 'begin' || (command === 'start' && second === 'transaction'))) return 'begin';
  if (bare && (command === 'commit' || command === 'rollback' || command === 'end' || command === 'abort'))
    return 'end';
  if (
    /^(savepoint|(save|rollback) tran(saction)?|(release|rollback( work| transaction)? to)( savepoint)?) \S+$/.test(
      head(tokens),
    )
  ) {
    return 'savepoint';
  }
  if (command === 'listen') return 'listen';
  if (command !== 'set' && command !== 'use') return 'other';
  return second === 'default' || tokens.some((token) => vocabulary.BEYOND_SESSION_WORDS.has(token))
    ? 'other'
    : 'session';
}

function isBare(tokens: string[]): boolean {
  return tokens.every((token, at) => at === 0 || vocabulary.TRANSACTION_WORDS.has(token));
}

function head(tokens: string[]): string {
  return tokens.slice(0, 6).join(' ');
}

function isName(token: string | undefined): token is string {
  return token !== undefined && (token === QUOTED_NAME || /^[a-z_@\x80-\uffff]/.test(token));
}

function isWriteTarget(tokens: string[], into: number): boolean {
  const before = tokens[into - 1] === 'ignore' ? tokens[into - 2] : tokens[into - 1];
  return before === 'insert' || before === 'merge' || (before === 'replace' && into === 1);
}

/** The function that the parenthesis at `open` calls, or `undefined` if it opens a list or a group. */
function calledName(tokens: string[], open: number): string | undefined {
  const name = tokens[open - 1];
  if (!isName(name)) return undefined;
  let start = open - 1;
  while (tokens[start - 1] === '.') start -= 2;
  const before = tokens[start - 1];
  if (before === 'into') return undefined;
  if (start < open - 1) return `.${name}`;
  const opensList =
    before === 'as' ||
    before === 'recursive' ||
    (before === 'with' && start === 1) ||
    (before === 'on' && name === 'conflict') ||
    (before === ')' && (name === 'over' || name === 'filter'));
  return opensList ? undefined : name;
}
