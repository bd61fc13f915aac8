export type StatementKind =
  /** Looks like a query that writes nothing and locks no rows. A view or function in it may still write. */
  | 'read'
  /** Any other query, or an INSERT, UPDATE, DELETE or MERGE. */
  | 'write'
  | 'begin'
  | 'commit'
  | 'rollback'
  | 'savepoint'
  /** A SET that lasts for one transaction: SET LOCAL, SET TRANSACTION or SET CONSTRAINTS. */
  | 'local'
  /** Its only point is to change the session, as with SET and USE. */
  | 'session'
  | 'listen'
  /** Anything else, and a text with several statements that do not all just change the session. */
  | 'other';

/** What a statement has to share with other statements in order to be of any use. */
export type SessionNeed = 'lock' | 'setting' | 'temporary table' | 'earlier result';

/**
 * What a statement's text suggests. A hint may choose a faster path or make the pool more careful. It is
 * never proof: views, triggers and functions do things that no text shows.
 */
export interface Hints {
  readonly kind: StatementKind;
  /** The text holds one statement. */
  readonly single: boolean;
  /** It calls a function that is not among the known ones, or could not be read. */
  readonly callsUnknown: boolean;
  /** It shows a change to the session that outlasts its transaction, or could not be read. */
  readonly changesSession: boolean;
  /** It names state that an earlier statement may have left: a session variable, the last id. */
  readonly readsSession: boolean;
  readonly needsSession: SessionNeed | undefined;
  /** Whether a transaction is open after it, if the text begins or ends one. */
  readonly leavesTransaction: boolean | undefined;
  /** The first few session variables that it assigns, and that it reads without assigning. */
  readonly variablesSet: readonly string[];
  readonly variablesRead: readonly string[];
}

/** SQL text and its hints. A text that repeats keeps its object, so it can key a WeakMap. */
export interface Statement extends Hints {
  readonly text: string;
}

/** One query that shows no write, no unknown function and no use of the session. */
export function isPlainRead(hints: Hints): boolean {
  return hints.kind === 'read' && !hints.callsUnknown && !hints.changesSession && !hints.readsSession;
}

/** One query or write, which means the same inside a transaction as outside. */
export function isOneQuery({ single, kind }: Hints): boolean {
  return single && (kind === 'read' || kind === 'write');
}
