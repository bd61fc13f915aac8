import type { Syntax } from './dialect.js';

/** A `name` is in quotes. */
export type TokenType = 'word' | 'name' | 'string' | 'number' | 'symbol';

/** Returns true to stop the scan. */
export type TokenVisitor = (type: TokenType, start: number, end: number) => boolean | undefined;

const UNCLEAR = -1;
const SPACE = 0x20;
const WORD = /[\w$@\x80-\uffff]+/y;
const NUMBER = /\d[\w.]*/y;
const DOLLAR_TAG = /\$(?:[A-Za-z_\x80-\uffff][\w\x80-\uffff]*)?\$/y;
const LINE = /[^\r\n]*/y;
/** Where `#` starts a comment, the server runs what follows this mark. */
const CODE_IN_COMMENT = /\/\*M?!\d*/y;

/**
 * Shows `visit` each token but for comments, in one pass and constant memory. It stops and returns false
 * where servers, or their settings, disagree on where a token ends.
 */
export function scan(text: string, syntax: Syntax, visit: TokenVisitor): boolean {
  for (let start = 0, end: number; start < text.length; start = end) {
    end = start + 1;
    if (text.charCodeAt(start) <= SPACE) continue;
    const first = text.charAt(start);
    let type: TokenType | undefined = 'symbol';
    if (first >= '0' && first <= '9') {
      type = 'number';
      end = endOf(NUMBER, text, start);
    } else if (first === "'" || (first === '"' && syntax.doubleQuotedStrings)) {
      type = 'string';
      end = endOfString(text, start, syntax);
    } else if (first === '"' || (first === '`' && syntax.backtickIdentifiers)) {
      type = 'name';
      end = endOfQuoted(text, start, first);
    } else if (first === '[' && syntax.bracketIdentifiers) {
      type = 'name';
      end = endOfQuoted(text, start, ']');
    } else if (startsLineComment(text, start, syntax)) {
      type = undefined;
      end = endOf(LINE, text, start);
      if (text[end] === '\r' && text[end + 1] !== '\n') end = UNCLEAR;
    } else if (first === '/' && text[end] === '*') {
      type = undefined;
      end = endOfBlockComment(text, start, syntax);
    } else if (first === '$' && syntax.dollarQuotes && endOf(DOLLAR_TAG, text, start) > start) {
      const tag = text.slice(start, DOLLAR_TAG.lastIndex);
      const close = text.indexOf(tag, start + tag.length);
      type = 'string';
      end = close < 0 ? UNCLEAR : close + tag.length;
    } else if (first === ':' && text[end] === '=') {
      end++;
    } else if (!(first === '@' && syntax.dollarQuotes) && endOf(WORD, text, start) > start) {
      type = 'word';
      end = WORD.lastIndex;
    }
    if (end === UNCLEAR) return false;
    if (type !== undefined && visit(type, start, end)) break;
  }
  return true;
}

/** Gives `start` if the pattern does not match there. */
function endOf(pattern: RegExp, text: string, start: number): number {
  pattern.lastIndex = start;
  return pattern.test(text) ? pattern.lastIndex : start;
}

function startsLineComment(text: string, at: number, { hashComments }: Syntax): boolean {
  if (text[at] === '#') return hashComments === true;
  return text[at] === '-' && text[at + 1] === '-' && !(hashComments && text.charCodeAt(at + 2) > SPACE);
}

function endOfBlockComment(text: string, start: number, { hashComments }: Syntax): number {
  if (hashComments && endOf(CODE_IN_COMMENT, text, start) > start) return CODE_IN_COMMENT.lastIndex;
  const close = text.indexOf('*/', start + 2);
  // Some servers nest comments, and some do not.
  return close < 0 || text.slice(start + 2, close + 1).includes('/*') ? UNCLEAR : close + 2;
}

function endOfQuoted(text: string, start: number, quote: string): number {
  let close = text.indexOf(quote, start + 1);
  while (close >= 0 && text[close + 1] === quote) close = text.indexOf(quote, close + 2);
  return close < 0 ? UNCLEAR : close + 1;
}

function endOfString(text: string, start: number, { backslashEscapes }: Syntax): number {
  const quote = text.charAt(start);
  for (let close = start; (close = text.indexOf(quote, close + 1)) >= 0;) {
    let backslashes = 0;
    while (text[close - 1 - backslashes] === '\\') backslashes++;
    if (backslashes % 2 === 1) {
      if (!backslashEscapes && !/\We/i.test(text.slice(start - 2, start))) break;
    } else if (text[close + 1] === quote) close++;
    else return close + 1;
  }
  return UNCLEAR;
}
