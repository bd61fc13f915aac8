import type { Isolation } from '../options.js';

/** How a database's SQL departs from the standard, as far as telling code from text needs it. */
export interface Syntax {
  /** `# ...` is a comment, and `--` starts one only before white space. */
  readonly hashComments?: boolean;
  /** `$tag$ ... $tag$` is a string. */
  readonly dollarQuotes?: boolean;
  /** `"..."` may be a string, and so is kept out of reports. */
  readonly doubleQuotedStrings?: boolean;
  /** `` `name` `` is an identifier. */
  readonly backtickIdentifiers?: boolean;
  /** `[name]` is an identifier. */
  readonly bracketIdentifiers?: boolean;
  /** One statement may follow another with no semicolon between them. */
  readonly optionalSemicolons?: boolean;
  /** `SET TRANSACTION` lasts only until the next COMMIT or ROLLBACK. */
  readonly scopedSetTransaction?: boolean;
  /** Built-in functions, beyond the standard ones, that change nothing. Lower case. */
  readonly harmlessFunctions?: readonly string[];
  /** Built-in functions that leave the session alone, but must not run in a batch or be repeated. */
  readonly unbatchableFunctions?: readonly string[];
  /** Functions that are called only to change the session. A drop-in warns when a reset undoes such a call. */
  readonly sessionFunctions?: readonly string[];
  /** Like `unsafeWords`, but they count in quotes too. */
  readonly unsafeNames?: readonly string[];
  /** Words that, anywhere in a statement, mean that it may change the session. */
  readonly unsafeWords?: readonly string[];
}

export interface TransactionMode {
  readonly isolation?: Isolation;
  readonly readOnly?: boolean;
}

/** The little SQL that the pool writes itself. Spread `standardDialect` and override what differs. */
export interface Dialect {
  readonly syntax: Syntax;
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
}

export const standardDialect: Dialect = {
  syntax: {},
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
};
