// The parts of mssql that have nothing to do with pooling. Node cannot see its exports, so each is named.
import mssql from 'mssql';

type Undeclared = { [Name in keyof typeof mssql.TYPES as Uppercase<Name>]: (typeof mssql.TYPES)[Name] } & {
  CHANNELS: Readonly<Record<string, string>>;
};

// prettier-ignore
export const {
  VarChar, NVarChar, Text, Int, BigInt, TinyInt, SmallInt, Bit, Float, Numeric, Decimal, Real, Date,
  DateTime, DateTime2, DateTimeOffset, SmallDateTime, Time, UniqueIdentifier, SmallMoney, Money, Binary,
  VarBinary, Image, Xml, Char, NChar, NText, TVP, UDT, Geography, Geometry, Variant, MSSQLError,
  ConnectionError, RequestError, TransactionError, PreparedStatementError, Table, TYPES, ISOLATION_LEVEL,
  MAX, map, getTypeByValue, Promise, valueHandler,
  // Declared in mssql's types, and undefined.
  DRIVERS, fix, pool,
} = mssql as Omit<typeof mssql, 'Promise'> & { Promise: PromiseConstructor };

// prettier-ignore
export const {
  VARCHAR, NVARCHAR, TEXT, INT, BIGINT, TINYINT, SMALLINT, BIT, FLOAT, NUMERIC, DECIMAL, REAL, DATE,
  DATETIME, DATETIME2, DATETIMEOFFSET, SMALLDATETIME, TIME, UNIQUEIDENTIFIER, SMALLMONEY, MONEY, BINARY,
  VARBINARY, IMAGE, XML, CHAR, NCHAR, NTEXT, GEOGRAPHY, GEOMETRY, VARIANT, CHANNELS,
} = mssql as unknown as Undeclared;

export type MSSQLError = mssql.MSSQLError;
export type ConnectionError = mssql.ConnectionError;
export type RequestError = mssql.RequestError;
export type TransactionError = mssql.TransactionError;
export type PreparedStatementError = mssql.PreparedStatementError;
export type Table = mssql.Table;
