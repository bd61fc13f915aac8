import { createPool } from '@pool/core';
import { mssqlDriver } from '@pool/mssql';
import compat, * as named from '@pool/mssql/compat';
import * as sql from 'mssql';

const lease = await createPool(mssqlDriver(process.env.DATABASE_URL)).acquire();
const result = await new sql.Request(lease.connection).query<{ id: number }>('select 1 as id');
export const id: number | undefined = result.recordset[0]?.id;
export const transaction: sql.Transaction = lease.connection.transaction();

const stockConfig: sql.config = { server: 'db' };
mssqlDriver(() => Promise.resolve(stockConfig));

const ours = new named.ConnectionPool({ ...stockConfig, poolOptions: { max: 3 } });
export const total: number = ours.corePool.stats().total;
export const pools: sql.ConnectionPool[] = [ours, await ours.connect(), await compat.connect(stockConfig)];
export const request: named.Request = new named.Request(ours).input('n', named.Int, 1);
export const rows: named.IResult<{ id: number }> = await named.query<{ id: number }>`select ${1} as id`;
// `rows` and `columns` are classes that only mssql's types have.
export const modules: Omit<typeof sql, 'default' | 'rows' | 'columns'>[] = [compat, named];

// @ts-expect-error -- shows that these types are not `any`
export const wrong: string = lease.connection;
