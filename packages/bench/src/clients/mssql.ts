import type { config, ConnectionPool, IResult } from 'mssql';
import { CONNECTIONS as max } from '../scenario.js';
import { templateOf, type Opener, type Reader } from './client.js';

type MssqlModule = () => Promise<{ ConnectionPool: new (config: config) => ConnectionPool }>;

export const stockMssql: MssqlModule = async () => (await import('mssql')).default;
export const dropInMssql: MssqlModule = () => import('@pool/mssql/compat');

export function mssql(module: MssqlModule, options?: object): Opener<Reader<IResult<unknown>>> {
  return async (url) => {
    const { hostname: server, port, username: user, password, pathname } = new URL(url);
    const login = { server, port: Number(port), user, password, database: pathname.slice(1) };
    const pool = new (await module()).ConnectionPool({
      ...login,
      options: { encrypt: false },
      pool: { max },
      ...options,
    });
    await pool.connect();
    return {
      statement(text) {
        const strings = templateOf(text);
        return (values) => pool.query<unknown>(strings, ...values);
      },
      rows: (result) => result.recordset,
    };
  };
}
