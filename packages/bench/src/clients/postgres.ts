import type { Pool, PoolClient, PoolConfig, QueryResult } from 'pg';
import type { ISql, Row, RowList } from 'postgres';
import { CONNECTIONS as max } from '../scenario.js';
import { borrowing, numbered, statsOf, templateOf, type Client, type Opener, type Reader } from './client.js';

type PoolOptions = Record<string, unknown>;

export type PgModule = () => Promise<{ Pool: new (config: PoolConfig) => Pool }>;

export const stockPg: PgModule = () => import('pg');
export const dropInPg: PgModule = () => import('@pool/pg/compat');

/** The drop-in with these of the pool's own options. */
export function dropInPgWith(poolOptions: PoolOptions): PgModule {
  return async () => {
    const module = await import('@pool/pg/compat');
    class Configured extends module.Pool {
      constructor(config: PoolConfig) {
        super({ ...config, poolOptions });
      }
    }
    return { ...module, Pool: Configured };
  };
}

export async function openPgPool(module: PgModule, url: string): Promise<Pool> {
  // No idle timeout: it costs pg.Pool a timer per release, and would close connections between rounds.
  return new (await module()).Pool({ connectionString: url, max, idleTimeoutMillis: 0 });
}

/** With `named`, each statement is prepared once per connection, as a user who names them all has it. */
export function pgText(module: PgModule, { named = false } = {}): Opener<Client<PoolClient, QueryResult>> {
  return async (url) => {
    const pool = await openPgPool(module, url);
    let statements = 0;
    return {
      statement(source) {
        const [name, text] = [`statement${++statements}`, numbered(source)];
        return named
          ? (values, session) => (session ?? pool).query({ name, text, values })
          : (values, session) => (session ?? pool).query(text, values);
      },
      rows: (result) => result.rows as unknown[],
      affected: (result) => result.rowCount,
      stats: statsOf(pool),
      ...borrowing(() => pool.connect()),
    };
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

function userOf([id, name, email, score]: unknown[]): object {
  return { id, name, email, score };
}

export async function postgresJs(url: string): Promise<Client<ISql, RowList<Row[]>>> {
  const { default: postgres } = await import('postgres');
  const sql = postgres(url, { max, prepare: true });
  return {
    statement(text) {
      const strings = templateOf(text);
      return (values, session) => (session ?? sql)(strings, ...(values as number[]));
    },
    rows: (result) => result,
    affected: (result) => result.count,
    async lease(work) {
      const session = await sql.reserve();
      try {
        return await work(session);
      } finally {
        session.release();
      }
    },
    transaction: <T>(work: (session: ISql) => PromiseLike<T>) =>
      sql.begin(work as () => Promise<T>) as Promise<T>,
  };
}
