import type { Pool, PoolClient, PoolConfig, QueryResult } from 'pg';
import { CONNECTIONS as max } from '../scenario.js';
import { borrowing, numbered, statsOf, templateOf, type Client, type Opener, type Reader } from './client.js';

export type PgModule = () => Promise<{ Pool: new (config: PoolConfig) => Pool }>;

export const stockPg: PgModule = () => import('pg');
export const dropInPg: PgModule = () => import('@pool/pg/compat');

export async function openPgPool(module: PgModule, url: string): Promise<Pool> {
  // No idle timeout: it costs pg.Pool a timer per release, and would close connections between rounds.
  return new (await module()).Pool({ connectionString: url, max, idleTimeoutMillis: 0 });
}

export function pgText(module: PgModule): Opener<Client<PoolClient, QueryResult>> {
  return async (url) => {
    const pool = await openPgPool(module, url);
    return {
      statement(source) {
        const text = numbered(source);
        return (values, session) => (session ?? pool).query(text, values);
      },
      rows: (result) => result.rows as unknown[],
      affected: (result) => result.rowCount,
      stats: statsOf(pool),
      ...borrowing(() => pool.connect()),
    };
  };
}

export async function pgNamed(url: string): Promise<Reader<QueryResult>> {
  const pool = await openPgPool(stockPg, url);
  let statements = 0;
  return {
    statement(source) {
      const [name, text] = [`statement${++statements}`, numbered(source)];
      return (values) => pool.query({ name, text, values });
    },
    rows: (result) => result.rows as unknown[],
  };
}

/** Calls as Drizzle and Prisma do: rows as arrays, and a new `types` object each time. */
export function pgConfigObjects(module: PgModule): Opener<Reader<{ rows: unknown[][] }>> {
  return async (url) => {
    const [{ types }, pool] = await Promise.all([import('pg'), openPgPool(module, url)]);
    const parserFor: typeof types.getTypeParser = types.getTypeParser;
    return {
      statement(source) {
        const text = numbered(source);
        return (values) =>
          pool.query({
            text,
            values,
            rowMode: 'array',
            types: { getTypeParser: (oid, format): unknown => parserFor(oid, format) },
          });
      },
      rows: (result) => result.rows.map(userOf),
      stats: statsOf(pool),
    };
  };
}

export function userOf([id, name, email, score]: unknown[]): object {
  return { id, name, email, score };
}

export async function postgresJs(url: string): Promise<Reader<readonly unknown[]>> {
  const { default: postgres } = await import('postgres');
  const sql = postgres(url, { max, prepare: true });
  return {
    statement(text) {
      const strings = templateOf(text);
      return (values) => sql(strings, ...(values as number[]));
    },
    rows: (result) => result,
  };
}
