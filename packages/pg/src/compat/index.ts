import pg from 'pg';
import type * as typed from 'pg';
import { Pool } from './pool.js';

export type * from 'pg';
// Taken from the default export, because pg has named ones only from 8.15.
export const { Client, Connection, DatabaseError, defaults, escapeIdentifier, escapeLiteral } = pg;
export const { Query, Result, TypeOverrides, types } = pg;
export type Client = pg.Client;
export type Connection = pg.Connection;
export type DatabaseError = pg.DatabaseError;
/* eslint-disable @typescript-eslint/no-explicit-any -- pg's own defaults */
export type Query<R extends pg.QueryResultRow = any, I extends any[] = any> = typed.Query<R, I>;
export type Result<R extends pg.QueryResultRow = any> = typed.Result<R>;
/* eslint-enable @typescript-eslint/no-explicit-any */
export type TypeOverrides = pg.TypeOverrides;
export { utils } from '../internals.js';
export type { PoolConfig } from './options.js';
export { Pool };

/** pg-native has a pool of its own, which libraries would switch to unnoticed. */
export const native = null;

const standIn: Omit<typeof pg, 'Pool' | 'native'> & { Pool: typeof Pool; native: null } = {
  ...pg,
  Pool,
  native,
};
export default standIn;
