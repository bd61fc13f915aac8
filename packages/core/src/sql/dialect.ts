export type Isolation =
  'read uncommitted' | 'read committed' | 'repeatable read' | 'serializable' | 'snapshot';

/** What a word says about the session. */
export type SessionWord =
  /** Takes a lock that lasts as long as the session. */
  | 'lock'
  /** The same, but only as the first word of a statement. */
  | 'lock-command'
  | 'unlock'
  /** A function that makes a setting, which outlasts the transaction unless the last argument is `true`. */
  | 'setting'
  /** After CREATE or INTO, it makes the object a temporary one. */
  | 'temporary'
  /** Gives what an earlier statement left, such as the last generated id. Given arguments, it sets that. */
  | 'earlier-result'
  /** Gives the last generated id, which a write in the same statement may supply. */
  | 'last-id'
  /** Generates an id. */
  | 'next-id'
  /** Makes a SET reach beyond the session, as GLOBAL does. */
  | 'global'
  /** May change the session in some other way. */
  | 'change';

/**
 * How a database's SQL departs from the standard. It feeds hints only: a mistake here may cost speed or
 * cause a needless refusal, but never a wrong result. Words are in lower case.
 */
export interface Syntax {
  /** `# ...` is a comment, and `--` starts one only before white space. */
  readonly hashComments?: boolean;
  /** `$tag$ ... $tag$` is a string. */
  readonly dollarQuotes?: boolean;
  /** `"..."` may be a string, and so is kept out of reports. */
  readonly doubleQuotedStrings?: boolean;
  /** A backslash escapes a quote in every string, and not only in `E'...'`. */
  readonly backslashEscapes?: boolean;
  /** `` `name` `` is an identifier. */
  readonly backtickIdentifiers?: boolean;
  /** `[name]` is an identifier. */
  readonly bracketIdentifiers?: boolean;
  /** `@name` is a variable that lasts as long as the session. */
  readonly sessionVariables?: boolean;
  /** Where semicolons are optional: the words that start another statement in the middle of a text. */
  readonly statementStarts?: readonly string[];
  /** Built-in functions, beyond the standard ones, that are quick and change nothing. */
  readonly knownFunctions?: readonly string[];
  readonly sessionWords?: Readonly<Record<string, SessionWord>>;
}

export interface TransactionMode {
  readonly isolation?: Isolation;
  readonly readOnly?: boolean;
}

/** The little SQL that the pool writes itself. Spread `standardDialect` and override what differs. */
export interface Dialect {
  readonly syntax: Syntax;
  /** The most values that one statement can take. */
  readonly maxValues: number;
  /** The placeholder for the value at a position counted from 1. */
  placeholder(position: number): string;
  quoteIdentifier(name: string): string;
  /** The statements that open a transaction. Throws for a mode that the database lacks. */
  begin(mode: TransactionMode): readonly string[];
  readonly commit: string;
  readonly rollback: string;
  savepoint(name: string): string;
  /** `undefined` where savepoints are not released. */
  releaseSavepoint(name: string): string | undefined;
  rollbackToSavepoint(name: string): string;
  /** A statement that does nothing. It stands in for one that has no meaning inside a transaction. */
  readonly noOperation: string;
}

export const standardDialect: Dialect = {
  syntax: {},
  maxValues: Infinity,
  placeholder: () => '?',
  quoteIdentifier: (name) => `"${name.replaceAll('"', '""')}"`,
  begin({ isolation, readOnly }) {
    const modes = [];
    if (isolation !== undefined) modes.push(` isolation level ${isolation}`);
    if (readOnly !== undefined) modes.push(readOnly ? ' read only' : ' read write');
    return [`start transaction${modes.join(',')}`];
  },
  commit: 'commit',
  rollback: 'rollback',
  savepoint: (name) => `savepoint ${name}`,
  releaseSavepoint: (name) => `release savepoint ${name}`,
  rollbackToSavepoint: (name) => `rollback to savepoint ${name}`,
  noOperation: 'select 1',
};
