import { ignore } from '@pool/core/adapter';
import pg from 'pg';
import { serialize } from 'pg-protocol';
import { RAW_TEXT } from './wire/exchange.js';

/**
 * DISCARD ALL without its DEALLOCATE, which would empty the statement cache and break pg's named
 * queries. The last statement finds out whether a borrower's PREPARE makes that necessary after all.
 */
const RESET_SQL = `close all; set session authorization default; reset role; reset all; unlisten *;
discard temp; discard sequences;
select exists (select from pg_catalog.pg_prepared_statement() where from_sql), pg_catalog.pg_advisory_unlock_all()`;

export const RESET_MESSAGE = serialize.query(RESET_SQL);

/** A session reset in pg's query queue. One that was `written` behind a statement only awaits its reply. */
export class Reset extends pg.Query {
  readonly outcome: Promise<{ usersPrepared: boolean }>;

  constructor(written: boolean) {
    let finish: (error: Error | undefined, results: unknown) => void = ignore;
    const outcome = new Promise<{ usersPrepared: boolean }>((resolve, reject) => {
      finish = (error, results) => {
        if (error) reject(error);
        else resolve({ usersPrepared: (results as pg.QueryResult<[string]>[]).at(-1)?.rows[0]?.[0] === 't' });
      };
    });
    super({ text: RESET_SQL, ...RAW_TEXT }, finish);
    this.outcome = outcome;
    // Nobody asks for the outcome if the connection is closed first.
    outcome.catch(ignore);
    if (written) this.submit = ignore;
  }
}
