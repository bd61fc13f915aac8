import type { ErrorKind } from '@pool/core';
import { errorField, isCertificateError, isSocketError } from '@pool/core/adapter';

const KINDS = new Map<string, ErrorKind>([
  ['28000', 'credentials'], // no pg_hba.conf entry, unknown role
  ['28P01', 'credentials'], // wrong password
  ['3D000', 'misconfigured'], // unknown database
  ['53300', 'too-many-connections'],
  ['25006', 'read-only'],
  ['40001', 'conflict'], // serialization failure
  ['40P01', 'conflict'], // deadlock
  // The severity of these can be translated, so they are listed too.
  ['57P01', 'lost'], // terminated by an administrator or a shutdown
  ['57P02', 'lost'], // another backend crashed
  ['57P05', 'lost'], // idle_session_timeout
  ['25P03', 'lost'], // idle_in_transaction_session_timeout
  ['25P04', 'lost'], // transaction_timeout
]);

/** At login these mean no CONNECT privilege or a bad start-up option. */
const BAD_LOGIN = new Set(['42501', '42704', '22023', '42601', '55P02']);

/** pg's own errors have no code, and PgBouncer gives every refusal the same one. */
const MESSAGES: [RegExp, ErrorKind][] = [
  [/^SASL: |authentication failed|^no such user/i, 'credentials'],
  [/does not support SSL|^no such database|^unsupported startup parameter/, 'misconfigured'],
  [/^no more connections allowed|^Sorry, too many clients/, 'too-many-connections'],
  [/^Connection terminated|is not queryable$/, 'lost'],
];

export function classify(error: unknown): ErrorKind | undefined {
  const code = errorField(error, 'code');
  if (code === 'POOL_UNSUPPORTED') return 'misconfigured';
  const severity = errorField(error, 'severity');
  const fatal = severity === 'FATAL' || severity === 'PANIC';
  if (code === undefined || (fatal && code === '08P01')) {
    const message = errorField(error, 'message') ?? '';
    return MESSAGES.find(([pattern]) => pattern.test(message))?.[1] ?? (fatal ? 'lost' : undefined);
  }
  const kind = KINDS.get(code);
  if (kind === 'credentials' || kind === 'misconfigured' || kind === 'too-many-connections') return kind;
  if (fatal) return BAD_LOGIN.has(code) ? 'misconfigured' : 'lost';
  if (isCertificateError(error)) return 'misconfigured';
  return isSocketError(error) ? 'lost' : kind;
}

/** Cancels, timeouts, lock waits and shortages say nothing about a prepared statement. */
export function mayBeStaleStatement(error: unknown): boolean {
  const code = errorField(error, 'code') ?? '';
  return /^[\dA-Z]{5}$/.test(code) && !/^(40|53|55P03|57)/.test(code) && classify(error) !== 'lost';
}
