import { writeFile } from 'node:fs/promises';
import { unprivileged } from './account.js';
import { adminQuery } from './admin-query.js';
import { freePort } from './free-port.js';
import { serverProgram } from './programs.js';
import { Sandbox } from './sandbox.js';
import { HOST, startServer, type Server, type Settings } from './server.js';

export interface PgBouncerOptions {
  /** Default: 'transaction'. */
  poolMode?: 'transaction' | 'session';
  /** Server connections for each database. Default: 10. */
  poolSize?: number;
  /** Lines of the `[pgbouncer]` section, which override the testbed's. */
  settings?: Settings;
  /** Parameters of the `[databases]` entry, such as `connect_query`. */
  database?: Settings;
}

/** Starts PgBouncer in front of a server. Its URL has the same user, password and database. */
export async function startPgBouncer(
  postgresUrl: string,
  { poolMode = 'transaction', poolSize = 10, settings = {}, database = {} }: PgBouncerOptions = {},
): Promise<Server> {
  await adminQuery(postgresUrl, 'select 1'); // PgBouncer would keep retrying a bad URL
  const program = await serverProgram('pgbouncer');
  const target = new URL(postgresUrl);
  const user = decodeURIComponent(target.username);
  const quoted = (text: string) => `"${text.replaceAll('"', '""')}"`;

  const sandbox = new Sandbox(unprivileged);
  return sandbox.setUp(async () => {
    const port = await freePort();
    await writeFile(
      sandbox.path('users'),
      `${quoted(user)} ${quoted(decodeURIComponent(target.password))}\n`,
    );
    const entry = Object.entries({
      host: target.hostname.replace(/[[\]]/g, ''),
      port: target.port || 5432,
      ...database,
    }).map(([name, value]) => `${name}='${String(value).replaceAll("'", "''")}'`);
    const lines = Object.entries({
      listen_addr: HOST,
      listen_port: port,
      unix_socket_dir: sandbox.directory,
      auth_type: target.password ? 'scram-sha-256' : 'trust',
      auth_file: 'users',
      admin_users: user,
      pool_mode: poolMode,
      default_pool_size: poolSize,
      max_client_conn: 300,
      server_login_retry: 1,
      ...settings,
    }).map(([name, value]) => `${name} = ${String(value)}\n`);
    await writeFile(
      sandbox.path('pgbouncer.ini'),
      `[databases]\n* = ${entry.join(' ')}\n[pgbouncer]\n${lines.join('')}`,
    );
    return startServer(sandbox, {
      program,
      args: ['pgbouncer.ini'],
      haltSignal: 'SIGKILL', // it has no data, and newer versions wait for their clients on SIGTERM
      url: Object.assign(new URL(target), { host: `${HOST}:${port}`, search: '' }).href,
      socketPath: sandbox.path(`.s.PGSQL.${port}`),
    });
  });
}
