import { createPool } from '@pool/mysql2/compat/promise';
import { Pool } from '@pool/pg/compat';
import { onTestFinished } from 'vitest';

// Both drop-ins behind one shape, for what must hold on each.

function closing(pool) {
  onTestFinished(() => pool.corePool.close({ timeoutMs: 2000 }));
  return pool;
}

export const DROP_INS = [
  {
    kind: 'postgres',
    open: (connectionString, poolOptions, connectionTimeoutMillis?) =>
      closing(new Pool({ connectionString, max: 1, connectionTimeoutMillis, poolOptions })),
    borrow: (pool) => pool.connect(),
    rows: async (on, text, values?) => (await on.query(text.replace('?', '$1'), values)).rows,
    idOf: (client) => client.processID,
    discard: (client) => client.release(true),
    resize: (pool, max) => (pool.options.max = max),
    idSql: 'select pg_backend_pid() as id',
    killSql: (id) => `select pg_terminate_backend(${id})`,
    sleepSql: (seconds) => `select pg_sleep(${seconds})`,
    tenantSql: "select current_setting('app.tenant', true) as tenant",
    tenantName: 'app.tenant',
    sessionSql: [
      'select pg_advisory_lock(7)',
      "set app.tenant = 'kept'",
      'create temp table scratch (n int)',
    ],
    timeoutMessage: 'Connection terminated due to connection timeout',
  },
  {
    kind: 'mysql',
    open: (uri, poolOptions, connectTimeout?) =>
      closing(createPool({ uri, connectionLimit: 1, connectTimeout, poolOptions })),
    borrow: (pool) => pool.getConnection(),
    rows: async (on, text, values?) => (await on.query(text, values))[0],
    idOf: (connection) => connection.threadId,
    discard: (connection) => connection.destroy(),
    resize: (pool, max) => (pool.pool.config.connectionLimit = max),
    idSql: 'select connection_id() as id',
    killSql: (id) => `kill ${id}`,
    sleepSql: (seconds) => `select sleep(${seconds})`,
    tenantSql: 'select @tenant as tenant',
    tenantName: 'tenant',
    sessionSql: [
      "select get_lock('seven', 0)",
      "set @tenant = 'kept'",
      'create temporary table scratch (n int)',
    ],
    timeoutMessage: 'connect ETIMEDOUT',
  },
];
