import type { Pool, Queryable, QueryResult } from '@pool/core';
import { CONNECTIONS as max } from '../scenario.js';
import { numbered, templateOf, type Client, type Opener, type Reader } from './client.js';

export async function onPostgres(url: string): Promise<Pool> {
  const [{ createPool }, { pgDriver }] = await Promise.all([import('@pool/core'), import('@pool/pg')]);
  return createPool(pgDriver(url), { max });
}

/** With a parser of the user's own for the integer columns. */
export async function onPostgresWithParser(url: string): Promise<Pool> {
  const { types } = await import('pg');
  types.setTypeParser(types.builtins.INT4, (text) => Number(text));
  return onPostgres(url);
}

export async function onMysql(url: string): Promise<Pool> {
  const [{ createPool }, { mysql2Driver }] = await Promise.all([
    import('@pool/core'),
    import('@pool/mysql2'),
  ]);
  return createPool(mysql2Driver(url), { max });
}

export async function onMssql(url: string): Promise<Pool> {
  const [{ createPool }, { mssqlDriver }] = await Promise.all([import('@pool/core'), import('@pool/mssql')]);
  return createPool(mssqlDriver(url), { max });
}

export function withText(
  open: Opener<Pool>,
  placeholders = numbered,
): Opener<Client<Queryable, QueryResult>> {
  return async (url) => {
    const pool = await open(url);
    return {
      statement(source) {
        const text = placeholders(source);
        return (values, session) => (session ?? pool).query(text, values);
      },
      rows: (result) => result.rows,
      affected: (result) => result.rowCount,
      lease: <T>(work: (session: Queryable) => PromiseLike<T>) => pool.use(work as () => Promise<T>),
      transaction: <T>(work: (session: Queryable) => PromiseLike<T>) =>
        pool.transaction(work as () => Promise<T>),
      stats: () => pool.stats(),
    };
  };
}

export function withTemplates(open: Opener<Pool>): Opener<Reader<QueryResult>> {
  return async (url) => {
    const [{ sql }, pool] = await Promise.all([import('@pool/core'), open(url)]);
    return {
      statement(text) {
        const strings = templateOf(text);
        return (values) => pool.query(sql(strings, ...values));
      },
      rows: (result) => result.rows,
      stats: () => pool.stats(),
    };
  };
}
