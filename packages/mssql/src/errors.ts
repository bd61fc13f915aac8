import type { ErrorKind } from '@pool/core';
import { errorField, isCertificateError, isSocketError } from '@pool/core/adapter';

const numbered = (kind: ErrorKind, ...numbers: number[]) => numbers.map((number) => [number, kind] as const);

const BY_NUMBER = new Map<unknown, ErrorKind>([
  // A killed session, and a replica that has stopped taking this kind of connection.
  ...numbered('lost', 596, 976, 978, 983),
  // No such database, no default database, and Azure's firewall.
  ...numbered('misconfigured', 4060, 4064, 40615),
  ...numbered('credentials', 18452, 18456, 18470, 18486, 18487, 18488),
  ...numbered('read-only', 3906),
  // A deadlock, a snapshot conflict, and the conflicts of memory-optimized tables.
  ...numbered('conflict', 1205, 3960, 41302, 41305, 41325),
]);
const BY_CODE = new Map<unknown, ErrorKind>([
  ['ESOCKET', 'lost'],
  ['ECLOSE', 'lost'],
  ['EENCRYPT', 'misconfigured'],
  ['EFEDAUTH', 'credentials'],
]);
/** The server ends the session after an error of this severity. */
const FATAL_CLASS = 20;
const MAX_DEPTH = 4;

export function classify(error: unknown): ErrorKind | undefined {
  const all = related(error, MAX_DEPTH);
  if (all.some(isCertificateError)) return 'misconfigured';
  const kinds = all.map(kindOf);
  return kinds.includes('lost') ? 'lost' : kinds.find((kind) => kind !== undefined);
}

function kindOf(error: Record<string, unknown>): ErrorKind | undefined {
  if (isSocketError(error) || Number(error.class) >= FATAL_CLASS) return 'lost';
  return BY_NUMBER.get(error.number) ?? BY_CODE.get(errorField(error, 'code'));
}

/** mssql and tedious wrap errors, and report only the last of several. */
function related(error: unknown, depth: number): Record<string, unknown>[] {
  if (typeof error !== 'object' || error === null || depth === 0) return [];
  const fields = error as Record<string, unknown>;
  const inner = [fields.originalError, fields.cause, fields.errors, fields.precedingErrors].flat();
  return [fields, ...inner.flatMap((other) => related(other, depth - 1))];
}
