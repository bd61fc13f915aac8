import type { Syntax } from './dialect.js';
import { scan } from './scan.js';

/** The start of a statement as it may appear in a log: no literals and no comments. */
export function withoutValues(text: string, syntax: Syntax, length: number): string {
  let shown = '';
  let last = 0;
  let cut = false as boolean;
  const clear = scan(text, syntax, (type, start, end) => {
    if (shown.length > length) return (cut = true);
    if (start > last && shown !== '') shown += ' ';
    shown += type === 'string' || type === 'number' ? '?' : text.slice(start, Math.min(end, start + length));
    last = end;
    // A server setting decides whether such a string ends at its escaped quote.
    return (cut = type === 'string' && /\\['"]/.test(text.slice(start, end)));
  });
  return clear && !cut ? shown : `${shown} ...`;
}
