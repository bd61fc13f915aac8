import type { config, ConnectionPool, IResult } from 'mssql';
import { CONNECTIONS as max } from '../scenario.js';
import { templateOf, type Opener, type Reader } from './client.js';

type MssqlModule = () => Promise<{ ConnectionPool: new (config: config) => ConnectionPool }>;

export const stockMssql: MssqlModule = async () => (await import('mssql')).default;
export const dropInMssql: MssqlModule = () => import('@pool/mssql/compat');

async function connect(module: MssqlModule, url: string, options?: object): Promise<ConnectionPool> {
  const { hostname: server, port, username: user, password, pathname } = new URL(url);
  const login = { server, port: Number(port), user, password, database: pathname.slice(1) };
  const config = { ...login, options: { encrypt: false }, pool: { max }, ...options };
  return new (await module()).ConnectionPool(config).connect();
}

export function mssql(module: MssqlModule, options?: object): Opener<Reader<IResult<unknown>>> {
  return async (url) => {
    const pool = await connect(module, url, options);
    return {
      statement(text) {
        const strings = templateOf(text);
        return (values) => pool.query<unknown>(strings, ...values);
      },
      rows: (result) => result.recordset,
    };
  };
}

/** Its statements are the names of procedures that take an id. */
export function mssqlProcedures(module: MssqlModule, options?: object): Opener<Reader<IResult<unknown>>> {
  return async (url) => {
    const pool = await connect(module, url, options);
    return {
      statement: (name) => (values) => pool.request().input('id', values[0]).execute<unknown>(name),
      rows: (result) => result.recordset,
    };
  };
}
