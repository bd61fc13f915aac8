import { errorField } from '@pool/core/adapter';
import mssql from 'mssql';

/** mssql's types leave out some of the codes that it uses. */
export function connectionError(message: string, code: string): Error {
  return new mssql.ConnectionError(message, code as mssql.MSSQL_ERROR_CODE);
}

/** The error that the stock pool gives in the same situation. */
export function stockError(error: unknown): unknown {
  if (!(error instanceof Error)) return error;
  switch (errorField(error, 'code')) {
    case 'POOL_CONNECT_FAILED':
      return errorField(error.cause, 'code') === 'POOL_DRIVER_TIMEOUT'
        ? connectionError(error.message, 'ETIMEOUT')
        : (error.cause ?? error);
    case 'POOL_CLOSED':
      return connectionError('Connection is closing', 'ENOTOPEN');
    case 'POOL_ACQUIRE_TIMEOUT':
      error.message = `Failed to acquire a connection from the pool: operation timed out. ${error.message}`;
      return error;
    default:
      return error;
  }
}
