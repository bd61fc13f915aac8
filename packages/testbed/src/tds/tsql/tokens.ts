import { SqlError, unsupported } from '../errors.js';
import { BIGINT, BIT, DATETIME, FLOAT, INT, SMALLINT, TINYINT, sqlType, type SqlType } from '../values.js';

const TOKEN =
  /(?<space>\s+|--.*)|(?<comment>\/\*)|(?<string>N?'(?:[^']|'')*')|(?<quoted>\[(?:[^\]]|\]\])*\]|"(?:[^"]|"")*")|(?<binary>0x[\da-f]*)|(?<number>(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)|(?<variable>@[\w@#$]+)|(?<word>[\p{L}_#][\p{L}\d_@#$]*)|(?<symbol><>|!=|[<>+-]=|.)/iuy;

/** Words that cannot be a bare name, so that a statement may follow another with no semicolon. */
const RESERVED = new Set(
  `all alter and as asc backup begin between break by case checkpoint close collate commit constraint continue create
  cross dbcc deallocate declare default delete deny desc distinct drop else end except exec execute exists fetch for
  from full goto grant group having identity if in inner insert intersect into is join key kill left like merge not
  null on open option or order outer over primary print raiserror reconfigure restore return revert revoke right
  rollback save select set setuser shutdown table then top tran transaction truncate union unique update use user values
  waitfor when where while with`.split(/\s+/),
);

const PLAIN_TYPES = new Map(
  [BIT, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DATETIME].map((type) => [type.name as string, type]),
);
PLAIN_TYPES.set('integer', INT).set('sysname', sqlType('nvarchar', 128));

type Kind = 'string' | 'quoted' | 'binary' | 'number' | 'variable' | 'word' | 'symbol';

function skipComment(source: string, start: number): number {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = start;
  for (let depth = 1; depth > 0;) {
    const mark = marks.exec(source);
    if (!mark) throw new SqlError(113, "Missing end comment mark '*/'.", 'scope', 15);
    depth += mark[0] === '/*' ? 1 : -1;
  }
  return marks.lastIndex;
}

function unquote(text: string): string {
  const quote = text.slice(-1);
  return text
    .replace(/^N?./i, '')
    .slice(0, -1)
    .replaceAll(quote + quote, quote);
}

/** A cursor over T-SQL text, with the small pieces of grammar that all statements share. */
export class Tokens {
  position = 0;
  private readonly tokens: { kind: Kind; text: string }[] = [];

  constructor(source: string) {
    for (let at = 0; at < source.length;) {
      TOKEN.lastIndex = at;
      const groups: Record<string, string | undefined> = TOKEN.exec(source)?.groups ?? {};
      const [kind, text = ''] = Object.entries(groups).find(([, matched]) => matched) ?? [];
      at = kind === 'comment' ? skipComment(source, at + 2) : at + text.length;
      if (kind === 'space' || kind === 'comment') continue;
      this.tokens.push({
        kind: kind as Kind,
        text: kind === 'string' || kind === 'quoted' ? unquote(text) : text,
      });
    }
  }

  get finished(): boolean {
    return this.position >= this.tokens.length;
  }

  /** Whether these space-separated keywords or symbols come next. */
  sees(phrase: string, ahead = 0): boolean {
    return phrase.split(' ').every((word, index) => {
      const token = this.tokens[this.position + ahead + index];
      return (token?.kind === 'word' || token?.kind === 'symbol') && token.text.toLowerCase() === word;
    });
  }

  /** Whether a literal or a variable comes next, and not the next statement. */
  seesValue(): boolean {
    const kind = this.tokens[this.position]?.kind ?? 'symbol';
    return (kind !== 'word' && kind !== 'symbol') || this.sees('null') || this.sees('-');
  }

  /** Consumes and returns the first of these phrases that comes next. */
  accept(...phrases: string[]): string | undefined {
    const phrase = phrases.find((candidate) => this.sees(candidate));
    this.position += phrase?.split(' ').length ?? 0;
    return phrase;
  }

  expect(...phrases: string[]): string {
    return this.accept(...phrases) ?? this.fail();
  }

  take(kind: Kind): string | undefined {
    return this.tokens[this.position]?.kind === kind ? this.tokens[this.position++]?.text : undefined;
  }

  fail(): never {
    const near = this.tokens[this.position] ?? this.tokens.at(-1);
    throw new SqlError(102, `Incorrect syntax near '${near?.text ?? ''}'.`, 'scope', 15);
  }

  optionalName(): string | undefined {
    const isReserved = RESERVED.has(this.tokens[this.position]?.text.toLowerCase() ?? '');
    return this.take('quoted') ?? (isReserved ? undefined : this.take('word'));
  }

  name(): string {
    return this.optionalName() ?? this.fail();
  }

  /** A dotted name, last part first. The omitted schema of `tempdb..#t` is an empty part. */
  path(): Path {
    const parts: Path = [this.name()];
    while (this.accept('.')) parts.unshift(this.sees('.') ? '' : this.name());
    return parts;
  }

  integer(): number {
    return (this.accept('-') ? -1 : 1) * Number(this.take('number') ?? this.fail());
  }

  list<T>(item: () => T): T[] {
    const items = [item()];
    while (this.accept(',')) items.push(item());
    return items;
  }

  parenthesized<T>(content: () => T): T {
    this.expect('(');
    const result = content();
    this.expect(')');
    return result;
  }

  /** A length that is left out is 1 in a declaration and 30 in a CAST. */
  type(defaultLength = 1): SqlType {
    const name = this.name().toLowerCase();
    const plain = PLAIN_TYPES.get(name);
    if (plain) return plain;
    const [size, scale] = this.sees('(')
      ? this.parenthesized(() => this.list(() => (this.accept('max') ? Infinity : this.integer())))
      : [];
    if (name === 'nvarchar' || name === 'varchar') {
      return { ...sqlType('nvarchar', size ?? defaultLength), narrow: name === 'varchar' };
    }
    if (name === 'varbinary') return sqlType(name, size ?? defaultLength);
    if (name === 'decimal' || name === 'numeric') return sqlType('decimal', size ?? 18, scale);
    if (name === 'datetime2') return sqlType(name, Infinity, size ?? 7);
    throw unsupported(`the type ${name}`);
  }
}

export type Path = [name: string, ...qualifiers: string[]];
