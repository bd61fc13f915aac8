import type { Syntax } from './dialect.js';

/** Stand-ins for tokens whose text does not matter. No word or symbol can look like one. */
export const LITERAL = "''";
export const QUOTED_NAME = '""';
/** A string that the server turns into a time when it parses the statement. */
export const TIME_LITERAL = "'now'";

/** The capture groups of the token pattern. */
const Group = { Comment: 1, String: 2, DollarTag: 3, Name: 4, Number: 5, Word: 6 } as const;

const patterns = new WeakMap<Syntax, RegExp>();
const STANDARD: Syntax = {};
const REPORTED_LENGTH = 200;

function patternFor(syntax: Syntax): RegExp {
  let pattern = patterns.get(syntax);
  if (pattern === undefined) {
    const when = (flag: boolean | undefined, part: RegExp) => (flag ? `|${part.source}` : '');
    const lineComment = syntax.hashComments ? /(?:#|--(?![^\0- ]))[^\n]*/ : /--[^\n]*/;
    // Whatever is left open runs to the end of the text, which keeps the scan linear.
    const groups = [
      `${lineComment.source}|${/\/\*[^]*?(?:\*\/|$)/.source}`,
      /'[^']*'?/.source +
        when(syntax.doubleQuotedStrings, /"[^"]*"?/) +
        (syntax.dollarQuotes
          ? String.raw`|(\$(?:[A-Za-z_\x80-\uffff][\w\x80-\uffff]*)?\$)[^]*?(?:\3|$)`
          : '|(?!)()'),
      /"[^"]*"?/.source +
        when(syntax.backtickIdentifiers, /`[^`]*`?/) +
        when(syntax.bracketIdentifiers, /\[[^\]]*(?:\]\][^\]]*)*\]?/),
      /0[xX][\dA-Fa-f]+|\d+(?:\.\d*)?(?:[eE][+-]?\d+)?/.source,
      /\$\d+|[A-Za-z_@\x80-\uffff][\w$@\x80-\uffff]*/.source,
    ];
    pattern = new RegExp(`${groups.map((group) => `(${group})`).join('|')}|:=|[^ \\t-\\r]`, 'g');
    patterns.set(syntax, pattern);
  }
  pattern.lastIndex = 0;
  return pattern;
}

/** True where servers, or their settings, disagree on where the token ends or whether it is code. */
function isAmbiguous(match: RegExpExecArray): boolean {
  const token = match[0];
  if (match[Group.Comment] !== undefined) {
    if (!token.startsWith('/*')) return /\r[^]/.test(token);
    return (
      token.includes('/*', 2) || /^\/\*(?:m?!|\+)/i.test(token) || token.length < 4 || !token.endsWith('*/')
    );
  }
  const tag = match[Group.DollarTag];
  if (tag !== undefined) return token.length < 2 * tag.length || !token.endsWith(tag);
  const close = token.startsWith('[') ? ']' : token.charAt(0);
  if (token.length < 2 || !token.endsWith(close)) return true;
  // An odd run of backslashes escapes the closing quote only where backslashes escape at all.
  let backslashes = 0;
  while (token.charAt(token.length - 2 - backslashes) === '\\') backslashes++;
  return backslashes % 2 === 1;
}

/** Lower-case words, symbols and stand-ins, without comments; `undefined` if the text can be read two ways. */
export function tokenize(text: string, syntax: Syntax): string[] | undefined {
  const pattern = patternFor(syntax);
  const tokens: string[] = [];
  let numberEnd = -1;
  for (let match; (match = pattern.exec(text));) {
    const token = match[0];
    if (match[Group.Word] !== undefined) {
      // Servers split these differently: `1eset`, `@$tag$`, and words with white space from beyond ASCII.
      if (match.index === numberEnd || /^[^@]*@.*\$|\s/.test(token)) return undefined;
      tokens.push(token.toLowerCase());
    } else if (match[Group.Number] !== undefined) {
      tokens.push(LITERAL);
      numberEnd = pattern.lastIndex;
    } else if ((match[Group.Comment] ?? match[Group.String] ?? match[Group.Name]) === undefined)
      tokens.push(token);
    else if (isAmbiguous(match)) return undefined;
    else if (match[Group.Comment] !== undefined) continue;
    else if (match[Group.Name] !== undefined && syntax.unsafeNames?.includes(token.slice(1, -1)))
      return undefined;
    else if (token.startsWith('"') || match[Group.Name] !== undefined) tokens.push(QUOTED_NAME);
    else tokens.push(/\b(?:now|today|tomorrow|yesterday)\b/i.test(token) ? TIME_LITERAL : LITERAL);
  }
  return tokens;
}

/** The start of a statement as it may appear in a log: no literals and no comments. */
export function withoutValues(text: string, syntax: Syntax = STANDARD): string {
  const pattern = patternFor(syntax);
  let shown = '';
  let end = 0;
  for (let match; (match = pattern.exec(text)); end = pattern.lastIndex) {
    const quoted = (match[Group.Comment] ?? match[Group.String] ?? match[Group.Name]) !== undefined;
    const isValue = (match[Group.String] ?? match[Group.Number]) !== undefined;
    if (shown.length > REPORTED_LENGTH || (quoted && isAmbiguous(match))) return `${shown} ...`;
    if (match.index > end && shown !== '' && !shown.endsWith(' ')) shown += ' ';
    if (match[Group.Comment] === undefined) shown += isValue ? '?' : match[0].slice(0, REPORTED_LENGTH);
  }
  return shown.trimEnd();
}
