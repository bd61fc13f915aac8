import { errorField, ignore } from '@pool/core/adapter';
import { serialize } from 'pg-protocol';
import type { Session } from './session.js';
import { Exchange, Step } from './wire/exchange.js';
import { freshName } from './wire/statement-cache.js';

/** DISCARD ALL without its DEALLOCATE, which would empty the statement cache and break pg's named queries. */
const DISCARD = `close all; set session authorization default; reset role; reset all; unlisten *;
discard temp; discard sequences`;
/** Finds out whether a borrower's PREPARE makes a DEALLOCATE necessary after all. */
const FINISH = `select exists (select from pg_catalog.pg_prepared_statement() where from_sql),
pg_catalog.pg_advisory_unlock_all()`;
const FINISH_NAME = freshName();

const PLAIN = serialize.query(`${DISCARD}; ${FINISH}`);
/** Planning the last statement is half of what a reset costs the server. */
const PREPARED = serialize.query(`${DISCARD}; execute ${FINISH_NAME}`);

/** A session reset in pg's query queue. It reads no more of the reply than it needs. */
export class Reset {
  /** Whether a borrower has left a prepared statement. */
  readonly outcome: Promise<boolean>;
  callback: (error: unknown) => void = ignore;
  readonly #session: Session;
  #message: Buffer | undefined;
  #usersPrepared = false;

  constructor(session: Session) {
    this.#session = session;
    this.#message = session.resetIsPrepared ? PREPARED : PLAIN;
    this.outcome = new Promise((resolve, reject) => {
      this.callback = (error) => (error ? reject(error) : resolve(this.#usersPrepared));
    });
    // Nobody asks for the outcome if the connection is closed first.
    this.outcome.catch(ignore);
  }

  /** For writing it behind a statement. It then only awaits its reply. */
  takeMessage(): Buffer | undefined {
    const message = this.#message;
    this.#message = undefined;
    return message;
  }

  submit(): void {
    const message = this.takeMessage();
    if (message !== undefined && this.#session.socket.writable) this.#session.socket.write(message);
  }

  handleDataRow({ fields }: { fields: (string | null)[] }): void {
    this.#usersPrepared = fields[0] === 't';
  }

  handleError(error: unknown): void {
    this.callback(error);
  }

  handleReadyForQuery(): void {
    this.callback(undefined);
  }

  readonly handleRowDescription = ignore;
  readonly handleCommandComplete = ignore;
}

export async function reset(session: Session): Promise<void> {
  if (session.allowsExchanges || session.sentReset) await resetKeepingStatements(session);
  else await session.client.query(`${DISCARD}; select pg_catalog.pg_advisory_unlock_all(); deallocate all`);
  session.setUpBegins();
}

async function resetKeepingStatements(session: Session): Promise<void> {
  const { client, sentReset } = session;
  const send = () => {
    const next = new Reset(session);
    client.query(next);
    return next;
  };
  session.sentReset = undefined;
  const usersPrepared = await (sentReset ?? send()).outcome.catch((error: unknown) => {
    if (errorField(error, 'code') !== '26000') throw error;
    // A function has deallocated everything.
    session.resetIsPrepared = false;
    session.lostStatement = true;
    return send().outcome;
  });
  if (usersPrepared || session.lostStatement) await client.query('deallocate all');
  else if (!session.resetIsPrepared && session.cache?.inUse) await prepareFinish(session);
}

function prepareFinish(session: Session): Promise<void> {
  const step = new Step('', undefined, undefined);
  step.preface = serialize.parse({ name: FINISH_NAME, text: FINISH });
  session.resetIsPrepared = true;
  return new Promise((resolve, reject) => {
    session.client.query(new Exchange(session, [step], (error) => (error ? reject(error) : resolve())));
  });
}
