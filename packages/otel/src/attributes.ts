import type { Attributes } from '@opentelemetry/api';

const SYSTEMS = new Map([
  ['pg', 'postgresql'],
  ['mysql2', 'mysql'],
  ['mssql', 'microsoft.sql_server'],
]);

export function systemOf(driverName: string): string {
  return SYSTEMS.get(driverName) ?? 'other_sql';
}

/** Never the message: an abort reason or a driver's error may quote a user's values. */
export function errorAttributes(error: unknown): Attributes & { 'error.type': string } {
  if (!(error instanceof Error)) return { 'error.type': '_OTHER' };
  const { code, errno, number, sqlState, severity } = error as unknown as Record<string, unknown>;
  if (error.name === 'PoolError') return { 'error.type': String(code) };
  // The server's own code, where SQL Server, MySQL and PostgreSQL each have it.
  const status =
    number ?? (sqlState === undefined ? undefined : errno) ?? (severity === undefined ? undefined : code);
  if (typeof status !== 'string' && typeof status !== 'number') return { 'error.type': error.name };
  return { 'error.type': String(status), 'db.response.status_code': String(status) };
}
