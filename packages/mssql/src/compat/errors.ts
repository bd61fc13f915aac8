import { mapErrors } from '@pool/core/adapter';
import mssql from 'mssql';

/** mssql's types leave out some of the codes that it uses. */
export function connectionError(message: string, code: string): Error {
  return new mssql.ConnectionError(message, code as mssql.MSSQL_ERROR_CODE);
}

export const stockError = mapErrors({
  closed: () => connectionError('Connection is closing', 'ENOTOPEN'),
  connectTimeout: ({ message }) => connectionError(message, 'ETIMEOUT'),
  acquireTimeout(error) {
    error.message = `Failed to acquire a connection from the pool: operation timed out. ${error.message}`;
    return error;
  },
});
