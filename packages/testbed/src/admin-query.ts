import type { config as MssqlConfig } from 'mssql';

/**
 * Runs one statement on a plain driver connection of its own and returns the rows, if any.
 * Whatever is not a PostgreSQL or MySQL URL goes to SQL Server, which also has ADO connection strings.
 */
export async function adminQuery<Row = Record<string, unknown>>(url: string, sql: string): Promise<Row[]> {
  const query = /^postgres(ql)?:/.test(url) ? onPostgres : /^(mysql|mariadb):/.test(url) ? onMysql : onMssql;
  const rows = await query(url, sql);
  return Array.isArray(rows) ? (rows as Row[]) : [];
}

async function onPostgres(url: string, sql: string): Promise<unknown> {
  const { default: pg } = await import('pg');
  const client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 10_000 });
  client.on('error', () => undefined); // the pending call rejects with the same error
  await client.connect();
  try {
    return (await client.query(sql)).rows;
  } finally {
    await client.end();
  }
}

async function onMysql(url: string, sql: string): Promise<unknown> {
  const { createConnection } = await import('mysql2/promise');
  const connection = await createConnection(url);
  connection.on('error', () => undefined);
  try {
    return (await connection.query(sql))[0];
  } finally {
    await connection.end();
  }
}

async function onMssql(url: string, sql: string): Promise<unknown> {
  const { default: mssql } = await import('mssql');
  const pool = /^(mssql|sqlserver):/.test(url)
    ? new mssql.ConnectionPool(mssqlConfig(new URL(url)))
    : new mssql.ConnectionPool(url);
  await pool.connect();
  try {
    return (await pool.batch(sql)).recordset;
  } finally {
    await pool.close();
  }
}

function mssqlConfig(url: URL): MssqlConfig {
  return {
    server: url.hostname,
    port: Number(url.port || 1433),
    user: decodeURIComponent(url.username),
    password: decodeURIComponent(url.password),
    database: decodeURIComponent(url.pathname.slice(1)),
    options: {
      encrypt: url.searchParams.get('encrypt') !== 'false',
      trustServerCertificate: url.searchParams.get('trustServerCertificate') === 'true',
    },
  };
}
