import mssql from 'mssql';
import { ConnectionPool } from './connection-pool.js';
import { batch, close, connect, off, on, PreparedStatement, query, Request, Transaction } from './global.js';

// prettier-ignore
export type {
  Connection, IBulkOptions, IBulkResult, IColumn, IColumnMetadata, IColumnOptions, IOptions, IProcedureResult,
  IRecordSet, IResult, ISqlType, ISqlTypeFactory, ISqlTypeFactoryWithLength, ISqlTypeFactoryWithNoParams,
  ISqlTypeFactoryWithPrecisionScale, ISqlTypeFactoryWithScale, ISqlTypeFactoryWithTvpType, ISqlTypeWithLength,
  ISqlTypeWithNoParams, ISqlTypeWithPrecisionScale, ISqlTypeWithScale, ISqlTypeWithTvpType, MSSQL_ERROR_CODE,
  PoolOpts,
} from 'mssql';
export type { CompatConfig as config } from './options.js';
export * from './stock.js';
export { batch, close, connect, ConnectionPool, off, on, PreparedStatement, query, Request, Transaction };
export { off as removeListener };

const ours = { batch, close, connect, off, on, query, removeListener: off };
const classes = { ConnectionPool, PreparedStatement, Request, Transaction };

type Module = Omit<typeof mssql, 'default' | keyof typeof ours | keyof typeof classes> &
  typeof ours &
  typeof classes;

/** Copied by descriptor, because assigning to `Promise` has to reach mssql. */
const compat = Object.defineProperties({}, Object.getOwnPropertyDescriptors(mssql)) as Module;
Object.assign(compat, ours, classes);

// Fails the build if the drop-in stops being assignable to mssql's own types.
export default compat satisfies Omit<typeof mssql, 'default'>;
