import type { Pool, PoolOptions } from 'mysql2';
import type { PoolConnection, ResultSetHeader } from 'mysql2/promise';
import { CONNECTIONS as connectionLimit } from '../scenario.js';
import { borrowing, statsOf, type Client, type Opener, type Reader } from './client.js';

export type Mysql2Module = () => Promise<{ createPool: (options: PoolOptions) => Pool }>;
type Method = 'query' | 'execute';

export const stockMysql2: Mysql2Module = () => import('mysql2');
export const dropInMysql2: Mysql2Module = () => import('@pool/mysql2/compat');

export const lazyMysql2: Mysql2Module = async () => {
  const module = await import('@pool/mysql2/compat');
  const poolOptions = { lazyBorrow: true };
  return { ...module, createPool: (options) => module.createPool({ ...options, poolOptions }) };
};

export async function openMysql2Pool(
  module: Mysql2Module,
  uri: string,
  options?: PoolOptions,
): Promise<Pool> {
  return (await module()).createPool({ uri, connectionLimit, ...options });
}

export function mysql2(
  method: Method,
  module = stockMysql2,
): Opener<Client<PoolConnection, [unknown, unknown]>> {
  return async (url) => {
    // `trace` captures a stack for every query.
    const pool = (await openMysql2Pool(module, url, { trace: false })).promise();
    return {
      statement: (text) =>
        method === 'query'
          ? (values, session) => (session ?? pool).query(text, values as number[])
          : (values, session) => (session ?? pool).execute(text, values as number[]),
      rows: ([rows]) => rows as unknown[],
      affected: ([header]) => (header as ResultSetHeader).affectedRows,
      stats: statsOf(pool),
      ...borrowing(() => pool.getConnection()),
    };
  };
}

export function mariadb(method: Method): Opener<Reader<unknown[]>> {
  return async (url) => {
    const { createPool } = await import('mariadb');
    const { hostname: host, port, username: user, password, pathname } = new URL(url);
    const login = { host, port: Number(port), user, password, database: pathname.slice(1) };
    const pool = createPool({
      ...login,
      connectionLimit,
      allowPublicKeyRetrieval: true,
      noControlAfterUse: true,
    });
    // It opens its connections one by one, in the background.
    const all = await Promise.all(Array.from({ length: connectionLimit }, () => pool.getConnection()));
    await Promise.all(all.map((connection) => connection.release()));
    return { statement: (text) => (values) => pool[method]<unknown[]>(text, values), rows: (rows) => rows };
  };
}
