/**
 * How much an error ends when XACT_ABORT is off. With it on, all but `nothing` end the batch and the
 * transaction. A `scope` is the running procedure, dynamic statement or top-level batch.
 */
type Reach = 'nothing' | 'statement' | 'scope' | 'batch' | 'transaction';

export class SqlError extends Error {
  constructor(
    readonly number: number,
    message: string,
    readonly ends: Reach = 'statement',
    readonly severity = 16,
    readonly state = 1,
  ) {
    super(message);
  }
}

export function unsupported(what: string): SqlError {
  return new SqlError(40517, `The TDS test server does not support ${what}.`, 'batch');
}
