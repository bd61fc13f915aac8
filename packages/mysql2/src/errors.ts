import type { ErrorKind } from '@pool/core';
import { errorField, isCertificateError, isSocketError } from '@pool/core/adapter';

const KINDS = new Map<number | string, ErrorKind>([
  [1045, 'credentials'], // access denied
  [1698, 'credentials'], // access denied, with no password
  [1862, 'credentials'], // password expired
  [3118, 'credentials'], // account locked
  [4151, 'credentials'], // account locked, on MariaDB
  [1044, 'misconfigured'], // no access to the database
  [1049, 'misconfigured'], // unknown database
  [1130, 'misconfigured'], // host not allowed
  [1251, 'misconfigured'], // unsupported authentication
  [3159, 'misconfigured'], // TLS required
  ['AUTH_SWITCH_PLUGIN_ERROR', 'misconfigured'],
  ['HANDSHAKE_NO_SSL_SUPPORT', 'misconfigured'],
  ['MYSQL_CLEAR_PASSWORD_NOT_ENABLED', 'misconfigured'],
  ['PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED', 'misconfigured'],
  [1040, 'too-many-connections'],
  [1203, 'too-many-connections'], // for this user
  [1015, 'read-only'], // cannot lock a file, as on a reader of Aurora
  [1290, 'read-only'], // a server option prevents the statement
  [1792, 'read-only'], // read-only transaction
  [1836, 'read-only'], // read-only mode
  [1020, 'conflict'], // the row has changed since the snapshot
  [1213, 'conflict'], // deadlock
  [1053, 'lost'], // shutdown
  [1153, 'lost'], // packet too large, after which the server hangs up
  [1927, 'lost'], // killed, on MariaDB
  [3169, 'lost'], // killed
  [4031, 'lost'], // idle for too long
]);

const USER_LIMIT_REACHED = 1226;
export const INTERRUPTED = 1317;
export const READ_ONLY_TRANSACTION = 1792;
export const TOO_MANY_STATEMENTS = 1461;
export const UNKNOWN_DATABASE = 1049;
export const UNKNOWN_THREAD = 1094;

export function errno(error: unknown): number | undefined {
  return (error as { errno?: number } | null | undefined)?.errno;
}

export function classify(error: unknown): ErrorKind | undefined {
  const code = errorField(error, 'code') ?? '';
  if (code === 'HANDSHAKE_SSL_ERROR') {
    // mysql2 puts this code on whatever ends a TLS handshake, a broken link included.
    const broken =
      errorField(error, 'syscall') ?? /socket disconnected/.exec(errorField(error, 'message') ?? '');
    return broken === null ? 'misconfigured' : 'lost';
  }
  // MariaDB has its own meanings for numbers from 4000, so the number alone proves nothing.
  if (errno(error) === 4031 && !/inactivity/.test(errorField(error, 'message') ?? '')) return undefined;
  if (errno(error) === USER_LIMIT_REACHED && /max_user_connections/.test(errorField(error, 'message') ?? ''))
    return 'too-many-connections';
  if (code === 'POOL_UNSUPPORTED') return 'misconfigured';
  const kind = KINDS.get(errno(error) ?? 0) ?? KINDS.get(code);
  if (kind !== undefined) return kind;
  if (isCertificateError(error) && errorField(error, 'sqlState') === undefined) return 'misconfigured';
  const fatal = (error as { fatal?: unknown } | null | undefined)?.fatal === true;
  return fatal || isSocketError(error) ? 'lost' : undefined;
}

/** In the shape of mysql2's own error for a closed socket. */
export function connectionLost(): Error {
  const error = new Error('Connection lost: The connection was closed.');
  return Object.assign(error, { code: 'PROTOCOL_CONNECTION_LOST', fatal: true });
}

/** For a statement that a server or proxy need not know: any failure but a lost link gives `undefined`. */
export function unlessLost(error: unknown): undefined {
  if (classify(error) === 'lost') throw error;
  return undefined;
}
