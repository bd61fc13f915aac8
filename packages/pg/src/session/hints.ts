import type { Statement } from '@pool/core';
import { hintsOf, words } from '@pool/core/adapter';
import { dialect } from '../dialect.js';

/** What a text suggests about PostgreSQL's session. Like all hints, these only choose how careful to be. */
export interface SessionHints {
  /** It runs code of the user's, which may do anything. */
  readonly runsCode: boolean;
  /** It may leave something in the session, though it shows nothing. */
  readonly mayChange: boolean;
  /** It may change, for the rest of its transaction, how a text is parsed or planned. */
  readonly altersPlans: boolean;
  readonly cachesSequence: boolean;
}

/** Adds the built-in functions that are slow or have an effect, but leave nothing that a reset undoes. */
const SYNTAX = {
  ...dialect.syntax,
  knownFunctions: [
    ...(dialect.syntax.knownFunctions ?? []),
    ...words(`
      currval lastval nextval pg_advisory_xact_lock pg_advisory_xact_lock_shared pg_current_xact_id
      pg_get_serial_sequence pg_notify pg_sleep pg_try_advisory_xact_lock pg_try_advisory_xact_lock_shared
      setval txid_current`),
  ],
};
const LEAVES_NOTHING = /^\s*(show|explain|copy|notify|lock|truncate|vacuum|analyze)\b/i;
const SETS_MORE_THAN_TIMEOUT = /set_config\s*\(\s*(?!\s|'\w+_timeout')|\bset\s+local\s+(?!\s|\w+_timeout\b)/i;

/** A longer text is not worth a second reading. */
const LONGEST_REREAD = 1_000_000;

/** Kept on the statement: a WeakMap would burden the garbage collector when texts never repeat. */
const HINTS = Symbol('session hints');

export function sessionHintsOf(statement: Statement & { [HINTS]?: SessionHints }): SessionHints {
  return (statement[HINTS] ??= readHints(statement));
}

function readHints({ text, kind, single, callsUnknown, changesSession }: Statement): SessionHints {
  const isShort = text.length <= LONGEST_REREAD;
  const callsCode = callsUnknown && (!isShort || hintsOf(text, SYNTAX).callsUnknown);
  const runsCode = callsCode || /^\s*do\b/i.test(text);
  const mayChange = runsCode || (kind === 'other' && !(single && LEAVES_NOTHING.test(text)));
  return {
    runsCode,
    mayChange,
    altersPlans: mayChange || changesSession || SETS_MORE_THAN_TIMEOUT.test(text),
    cachesSequence: kind === 'other' && isShort && /\bcache\s+\d/i.test(text),
  };
}
