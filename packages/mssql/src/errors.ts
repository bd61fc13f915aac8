import type { ErrorKind } from '@pool/core';
import { errorField, isCertificateError, isSocketError } from '@pool/core/adapter';
import mssql from 'mssql';

export const CANNOT_OPEN_DATABASE = 4060;
const READ_ONLY_CONTEXT = 15664;

const numbered = (kind: ErrorKind, ...numbers: number[]) => numbers.map((number) => [number, kind] as const);

/** A replica that takes no connections of this kind for now, and an Azure database that is moving or busy. */
const UNAVAILABLE = [976, 978, 983, 37396, 40197, 40613];

const AT_LOGIN = new Map<unknown, ErrorKind>([
  // No such database, no default database, and Azure's firewall.
  ...numbered('misconfigured', CANNOT_OPEN_DATABASE, 4064, 40615),
  ...numbered('credentials', 18452, 18456, 18470, 18486, 18487, 18488),
  // The server's limit, and Azure's limits on a database.
  ...numbered('too-many-connections', 17809, 10928, 10929),
]);
const TRANSIENT_AT_LOGIN = new Set<unknown>([...UNAVAILABLE, 10928, 10929, 40501, 49918, 49919, 49920]);

const IN_SESSION = new Map<unknown, ErrorKind>([
  // A killed session, and one whose login has lapsed. Such a session may stay open and fail every statement.
  ...numbered('lost', 596, 18456, ...UNAVAILABLE),
  ...numbered('read-only', 3906),
  // A deadlock, a snapshot conflict, and the conflicts of memory-optimized tables.
  ...numbered('conflict', 1205, 3960, 41301, 41302, 41305, 41325, 41839),
]);
const BY_CODE = new Map<unknown, ErrorKind>([
  ['ESOCKET', 'lost'],
  ['ECLOSE', 'lost'],
  ['EENCRYPT', 'misconfigured'],
  ['POOL_UNSUPPORTED', 'misconfigured'],
  ['EFEDAUTH', 'credentials'],
]);
/** The server ends the session after an error of this severity. */
const FATAL_CLASS = 20;
const MAX_DEPTH = 4;

const transient = new WeakSet<object>();

/** For a login error that would otherwise count as a mistake in the config. */
export function markTransient(error: Error): void {
  transient.add(error);
}

/** Whether a login may succeed in a moment. */
export function isTransient(error: unknown): boolean {
  return related(error).some((one) => transient.has(one) || TRANSIENT_AT_LOGIN.has(one.number));
}

export function isReadOnlyContext(error: unknown): boolean {
  return related(error).some(({ number }) => number === READ_ONLY_CONTEXT);
}

export function classify(error: unknown): ErrorKind | undefined {
  const all = related(error);
  if (all.some((one) => isCertificateError(one) || saysCertificate(one))) return 'misconfigured';
  const kinds = all.map(kindOf);
  return kinds.includes('lost') ? 'lost' : kinds.find((kind) => kind !== undefined);
}

/** tedious 16 keeps only the text of a TLS failure. */
function saysCertificate({ code, message }: Record<string, unknown>): boolean {
  return (
    code === 'ESOCKET' &&
    / - (self.signed|unable to (verify|get)|certificate|Hostname\/IP)/.test(String(message))
  );
}

function kindOf(error: Record<string, unknown>): ErrorKind | undefined {
  if (isSocketError(error) || Number(error.class) >= FATAL_CLASS) return 'lost';
  if (transient.has(error)) return undefined;
  const numbers = error.name === 'ConnectionError' ? AT_LOGIN : IN_SESSION;
  return numbers.get(error.number) ?? BY_CODE.get(errorField(error, 'code'));
}

/** mssql and tedious wrap errors, and report only the last of several. */
function related(error: unknown, depth = MAX_DEPTH): Record<string, unknown>[] {
  if (typeof error !== 'object' || error === null || depth === 0) return [];
  const fields = error as Record<string, unknown>;
  const inner = [
    fields.originalError,
    fields.info,
    fields.cause,
    fields.errors,
    fields.precedingErrors,
  ].flat();
  return [fields, ...inner.flatMap((other) => related(other, depth - 1))];
}

export function connectionClosed(cause?: unknown): Error {
  const reason = cause instanceof Error && cause.message !== '' ? cause.message : 'the socket is closed';
  return Object.assign(new mssql.ConnectionError(`Connection lost - ${reason}`, 'ESOCKET'), { cause });
}

export function canceled(): Error {
  return new mssql.RequestError('Canceled.', 'ECANCEL');
}

export function rolledBack(): Error {
  return new mssql.TransactionError(
    'The transaction has been rolled back, or a statement has committed it, so nothing more is sent in it.',
    'EABORT',
  );
}
