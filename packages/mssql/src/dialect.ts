import { PoolError, type Dialect, type Isolation } from '@pool/core';
import { words } from '@pool/core/adapter';

/** In the order of SQL Server's own numbering, which starts at 1. */
const ISOLATION_LEVELS: readonly Isolation[] = [
  'read uncommitted',
  'read committed',
  'repeatable read',
  'serializable',
  'snapshot',
];

/** How a transaction is to begin. Without a level, it takes the session's. */
export interface Begin {
  readonly level?: number | undefined;
}

// The comments tell the pool's own statements from a borrower's, which are sent as they are.
const COMMIT = 'commit transaction /* pool */';
const ROLLBACK = 'rollback transaction /* pool */';
const beginAt = (isolation?: Isolation) => `begin transaction /* pool${isolation ? `: ${isolation}` : ''} */`;

export const BEGINS = new Map<string, Begin>([
  [beginAt(), {}],
  ...ISOLATION_LEVELS.map((isolation, at) => [beginAt(isolation), { level: at + 1 }] as const),
]);

/** What is sent for the dialect's statements that end a transaction. */
export const ENDINGS = new Map([
  // Transactions nest by count, and a COMMIT above the first level commits nothing.
  [COMMIT, 'while @@trancount > 1 commit transaction; commit transaction'],
  [ROLLBACK, 'if @@trancount > 0 rollback transaction'],
]);

export function setIsolation(level: number): string {
  return `set transaction isolation level ${ISOLATION_LEVELS[level - 1] ?? 'read committed'};`;
}

/** How a borrower's BEGIN is announced. mssql asks for READ COMMITTED whenever its caller asks for nothing. */
export function describeBegin(level = 0): string {
  const isolation = ISOLATION_LEVELS[level - 1] ?? 'read committed';
  return isolation === 'read committed'
    ? 'begin transaction'
    : `begin transaction /* isolation level ${isolation} */`;
}

/** A batch goes on after most errors. This ends it. It is one line, so that later lines keep their numbers. */
export function orStop(statements: string): string {
  return `begin try ${statements} end try begin catch throw; end catch; `;
}

export const dialect: Dialect = {
  syntax: {
    bracketIdentifiers: true,
    // With QUOTED_IDENTIFIER off they are strings, so reports must leave them out.
    doubleQuotedStrings: true,
    knownFunctions: words(`
      option apply over nchar datetimeoffset ascii char charindex choose count_big datalength dateadd datediff
      datediff_big datefromparts datename datepart datetrunc day db_id db_name eomonth format getdate
      getutcdate iif isjson isnull json_query json_value len month newid object_id openjson patindex quotename
      replicate schema_name session_context str string_agg string_split stuff sysdatetime
      sysdatetimeoffset sysutcdatetime try_cast try_convert unicode xact_state year`),
    statementStarts: words(`
      add alter backup begin bulk checkpoint close commit create dbcc deallocate declare deny disable drop
      enable exec execute goto grant if kill open print raiserror receive reconfigure restore return revert
      revoke rollback save send setuser shutdown throw truncate updatetext use waitfor while writetext`),
    sessionWords: {
      sp_getapplock: 'lock',
      sp_releaseapplock: 'unlock',
      sp_set_session_context: 'setting',
      scope_identity: 'last-id',
      '@@identity': 'last-id',
      '#': 'temporary',
    },
  },
  // A call takes 2,100 parameters, and two of those of sp_executesql are the text and its declarations.
  maxValues: 2098,
  placeholder: (position) => `@p${position}`,
  quoteIdentifier: (name) => `[${name.replaceAll(']', ']]')}]`,
  begin({ isolation, readOnly }) {
    if (readOnly === true) {
      throw new PoolError(
        'POOL_UNSUPPORTED',
        'mssql: SQL Server has no read-only transactions. Use a login that cannot write, or a replica.',
      );
    }
    return [beginAt(isolation)];
  },
  commit: COMMIT,
  rollback: ROLLBACK,
  savepoint: (name) => `save transaction ${name}`,
  releaseSavepoint: () => undefined,
  rollbackToSavepoint: (name) => `rollback transaction ${name}`,
  noOperation: 'select 1',
};
