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

// The comments tell the pool's own statements from a borrower's, which are sent as they are.
const COMMIT = 'commit transaction /* pool */';
const ROLLBACK = 'rollback transaction /* pool */';
const beginAt = (isolation: Isolation) => `begin transaction /* pool: ${isolation} */`;

export function setIsolation(level: number): string {
  return `set transaction isolation level ${ISOLATION_LEVELS[level - 1] ?? 'read committed'}`;
}

/** What is sent for those of the dialect's statements that take more than one in T-SQL. */
export const EXPANSIONS = new Map<string, { text: string; isolationLevel?: number }>([
  // Transactions nest by count, and a COMMIT above the first level commits nothing.
  [COMMIT, { text: 'while @@trancount > 1 commit transaction; commit transaction' }],
  [ROLLBACK, { text: 'if @@trancount > 0 rollback transaction' }],
  ...ISOLATION_LEVELS.map(
    (isolation, at) =>
      [
        beginAt(isolation),
        { text: `${setIsolation(at + 1)}; begin transaction`, isolationLevel: at + 1 },
      ] as const,
  ),
]);

export const dialect: Dialect = {
  syntax: {
    bracketIdentifiers: true,
    optionalSemicolons: true,
    // With QUOTED_IDENTIFIER off they are strings, so reports must leave them out.
    doubleQuotedStrings: true,
    harmlessFunctions: words(`
      option apply over nchar datetimeoffset ascii char charindex choose count_big datalength dateadd datediff
      datediff_big datefromparts datename datepart datetrunc day db_id db_name eomonth format getdate
      getutcdate iif isjson isnull json_query json_value len month newid object_id openjson patindex quotename
      replicate schema_name scope_identity session_context str string_agg string_split stuff sysdatetime
      sysdatetimeoffset sysutcdatetime try_cast try_convert unicode xact_state year`),
    // Any of these may start a statement in the middle of a text, and # names a temporary table.
    unsafeWords: words(`
      # add alter backup begin bulk checkpoint close commit create dbcc deallocate declare deny disable drop
      enable exec execute grant kill open receive reconfigure restore revert revoke rollback save send setuser
      shutdown statistics truncate updatetext use writetext`),
  },
  placeholder: (position) => `@p${position}`,
  quoteIdentifier: (name) => `[${name.replaceAll(']', ']]')}]`,
  begin({ isolation, readOnly }) {
    if (readOnly === true) {
      throw new PoolError(
        'POOL_UNSUPPORTED',
        'mssql: SQL Server has no read-only transactions. Use a login that cannot write, or a replica.',
      );
    }
    return [isolation === undefined ? 'begin transaction' : beginAt(isolation)];
  },
  commit: COMMIT,
  rollback: ROLLBACK,
  savepoint: (name) => `save transaction ${name}`,
  releaseSavepoint: () => undefined,
  rollbackToSavepoint: (name) => `rollback transaction ${name}`,
};
