import { PoolError } from '../errors.js';
import type { Dialect } from './dialect.js';

/** Shared by the ESM and CommonJS builds. No parsed JSON can carry it. */
const PARTS: unique symbol = Symbol.for('@pool/core/sql');

/** Text around values, or a name to be quoted. */
type Parts =
  { readonly strings: readonly string[]; readonly values: readonly unknown[] } | { readonly path: string[] };

/** A statement or a fragment of one, with its values kept apart from its text. */
export interface Sql {
  readonly [PARTS]: Parts;
}

class Fragment implements Sql {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  get [PARTS](): Parts {
    return this.#parts;
  }

  toString(): never {
    throw invalid('a sql fragment cannot become a string. Put it inside another sql`...` template.');
  }
}

export function isSql(value: unknown): value is Sql {
  return typeof value === 'object' && value !== null && PARTS in value;
}

/** Every `${value}` is bound on the server, unless it is itself a fragment. */
export function sql(strings: TemplateStringsArray, ...values: unknown[]): Sql {
  if (!Array.isArray((strings as Partial<TemplateStringsArray> | undefined)?.raw)) {
    throw invalid('sql is a template tag: write sql`select ...`, without parentheses.');
  }
  return new Fragment({ strings, values });
}

/** A quoted name. Several parts are joined by dots: `sql.identifier('public', 'users')`. */
sql.identifier = (...path: string[]): Sql => {
  const isName = (name: unknown) => typeof name === 'string' && name !== '' && !name.includes('\0');
  if (path.length === 0 || !path.every(isName))
    throw invalid('sql.identifier takes names that are not empty and have no NUL.');
  return new Fragment({ path });
};

/** Values or fragments, with a comma or another fragment between them. */
sql.join = (items: readonly unknown[], separator: Sql = sql`, `): Sql => {
  if (!Array.isArray(items) || !isSql(separator)) {
    throw invalid('sql.join takes an array and, optionally, a separator such as sql` and `.');
  }
  if (items.length === 0)
    throw invalid(
      'sql.join got an empty array, which makes no valid SQL. Handle that case before the query.',
    );
  const values: unknown[] = [];
  for (const item of items) {
    if (values.length > 0) values.push(separator);
    values.push(item);
  }
  return new Fragment({ strings: new Array<string>(values.length + 1).fill(''), values });
};

/** A column list and its rows, for `insert into t ${sql.values(rows)}`. Every row must have the same keys. */
sql.values = (rows: readonly object[]): Sql => {
  const given: readonly unknown[] = Array.isArray(rows) ? rows : [];
  const isRow = (row: unknown) => typeof row === 'object' && row !== null && !Array.isArray(row);
  if (given.length === 0 || !given.every(isRow))
    throw invalid('sql.values takes an array of one or more objects, whose keys are the columns.');
  const columns = Object.keys(given[0] as object);
  if (columns.length === 0) throw invalid('sql.values got a row with no keys.');
  const strings = ['(', ...columns.slice(1).map(() => ', '), ')'];
  const tuples = (rows as Record<string, unknown>[]).map((row, at) => {
    const keys = Object.keys(row);
    const missing = columns.find((column) => !Object.hasOwn(row, column));
    const odd =
      missing ?? (keys.length > columns.length ? keys.find((key) => !columns.includes(key)) : undefined);
    if (odd !== undefined) {
      throw invalid(
        `sql.values needs the same keys in every row, but the row at index ${at} ` +
          `${missing === undefined ? 'adds' : 'lacks'} ${JSON.stringify(odd)}.`,
      );
    }
    return new Fragment({ strings, values: columns.map((column) => row[column]) });
  });
  return sql`(${sql.join(columns.map((column) => sql.identifier(column)))}) values ${sql.join(tuples)}`;
};

/** One value, sent as JSON text. Without it, an array could as well mean a list of values. */
sql.json = (value: unknown): Sql => {
  let text: unknown;
  try {
    text = JSON.stringify(value);
  } catch {
    // Its message may quote the value's keys.
  }
  if (typeof text !== 'string')
    throw invalid('sql.json got a value that JSON cannot hold: undefined, a function, a bigint or a cycle.');
  return sql`${text}`;
};

/** A statement as it is sent. */
export interface CompiledSql {
  readonly text: string;
  readonly values: readonly unknown[];
}

/** Turns templates into one dialect's text. A template without fragments is turned only once. */
export class SqlCompiler {
  readonly #dialect: Dialect;
  readonly #texts = new WeakMap<readonly string[], string>();

  constructor(dialect: Dialect) {
    this.#dialect = dialect;
  }

  compile(query: Sql): CompiledSql {
    const parts = query[PARTS];
    if ('path' in parts || parts.values.some(isSql)) return this.#flatten(parts);
    let text = this.#texts.get(parts.strings);
    if (text === undefined) this.#texts.set(parts.strings, (text = this.#flatten(parts).text));
    return { text, values: parts.values };
  }

  /** With a stack of its own, because a query built up in a loop nests as deep as it is long. */
  #flatten(root: Parts): CompiledSql {
    const dialect = this.#dialect;
    const values: unknown[] = [];
    const open = [{ parts: root, at: 0 }];
    let text = '';
    for (let top; (top = open.at(-1)); top.at++) {
      const { parts, at } = top;
      if ('path' in parts) {
        text += parts.path.map((name) => dialect.quoteIdentifier(name)).join('.');
        open.pop();
        continue;
      }
      const piece = parts.strings[at];
      if (piece === undefined)
        throw invalid('the template has an invalid escape. Write each backslash twice.');
      text += piece;
      const value = parts.values[at];
      if (at === parts.values.length) open.pop();
      else if (isSql(value)) open.push({ parts: value[PARTS], at: 0 });
      else text += dialect.placeholder(values.push(value));
    }
    return { text, values };
  }
}

function invalid(message: string): PoolError {
  return new PoolError('POOL_INVALID_QUERY', message);
}
