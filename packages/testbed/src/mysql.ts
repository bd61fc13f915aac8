import { createHash, randomUUID } from 'node:crypto';
import { cp, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { isRoot } from './account.js';
import { buildOnce, CACHE } from './cache.js';
import { authoritiesIn, createCertificates, type Authorities } from './certificates.js';
import { freePort } from './free-port.js';
import { serverProgram } from './programs.js';
import { run } from './run.js';
import { Sandbox } from './sandbox.js';
import {
  HOST,
  listenAddresses,
  startServer,
  type Server,
  type ServerOptions,
  type Settings,
} from './server.js';

export type MysqlFlavor = 'mysql' | 'mariadb';

export interface MysqlOptions extends ServerOptions {
  /** Default: MYSQL_FLAVOR from the environment, else 'mysql'. */
  flavor?: MysqlFlavor;
}

/** Its URL may already have a query string: add to it through `URL.searchParams`. */
export interface MysqlServer extends Server, Partial<Authorities> {
  readonly flavor: MysqlFlavor;
}

const COMMON_SETTINGS: Settings = {
  max_connections: 300,
  skip_name_resolve: true,
  character_set_server: 'utf8mb4',
  innodb_buffer_pool_size: '64M',
  innodb_doublewrite: 0,
  innodb_use_native_aio: false,
  // Commits still reach the operating system, so they outlive a crash of the server.
  innodb_flush_log_at_trx_commit: 2,
  performance_schema: true,
  performance_schema_digests_size: 500,
  performance_schema_events_stages_history_long_size: 100,
  performance_schema_events_statements_history_long_size: 100,
  performance_schema_events_transactions_history_long_size: 100,
  performance_schema_events_waits_history_long_size: 100,
};

const SETTINGS: Record<MysqlFlavor, Settings> = {
  mysql: {
    ...COMMON_SETTINGS,
    mysqlx: 'OFF',
    skip_log_bin: true,
    innodb_flush_method: 'nosync',
    innodb_redo_log_capacity: '16M',
    performance_schema_error_size: 0,
  },
  mariadb: { ...COMMON_SETTINGS, innodb_log_file_size: '16M' },
};

// Left alone, MySQL offers TLS with a certificate of its own making.
const NO_TLS: Record<MysqlFlavor, Settings> = { mysql: { tls_version: '' }, mariadb: { ssl: false } };

// Without TLS, MySQL's default authentication needs the server's key, which clients fetch only if told to.
const URL_PARAMETERS: Record<MysqlFlavor, string> = { mysql: '?allowPublicKeyRetrieval=true', mariadb: '' };

export function mysqlFlavor(): MysqlFlavor {
  const flavor = process.env.MYSQL_FLAVOR?.trim().toLowerCase() || 'mysql';
  if (flavor === 'mysql' || flavor === 'mariadb') return flavor;
  throw new Error(`MYSQL_FLAVOR must be mysql or mariadb, not "${flavor}"`);
}

export function startMysql(options: MysqlOptions & { tls: true }): Promise<MysqlServer & Authorities>;
export function startMysql(options?: MysqlOptions): Promise<MysqlServer>;
export async function startMysql(options: MysqlOptions = {}): Promise<MysqlServer> {
  const flavor = options.flavor ?? mysqlFlavor();
  const program = await serverProgram(flavor);
  const template = await dataTemplate(flavor, program);
  const password = randomUUID();

  const sandbox = new Sandbox();
  return sandbox.setUp(async () => {
    await cp(template, sandbox.path('data'), { recursive: true });
    await writeFile(sandbox.path('init.sql'), accountStatements(password));
    if (options.tls) await createCertificates(sandbox.path('tls'));
    const tls = { ssl_cert: sandbox.path('tls/server.crt'), ssl_key: sandbox.path('tls/server.key') };
    const port = await freePort();
    const socketPath = sandbox.path('mysql.sock');
    const server = await startServer(sandbox, {
      program,
      args: commandLine({
        ...SETTINGS[flavor],
        ...(options.tls ? tls : NO_TLS[flavor]),
        datadir: sandbox.path('data'),
        tmpdir: sandbox.directory,
        init_file: sandbox.path('init.sql'),
        bind_address: listenAddresses(options),
        port,
        socket: socketPath,
        ...options.settings,
      }),
      haltSignal: 'SIGTERM',
      url: `mysql://root:${password}@${HOST}:${port}/test${URL_PARAMETERS[flavor]}`,
      socketPath,
    });
    await writeFile(sandbox.path('init.sql'), ''); // a restart must not undo what a test has changed
    return { ...server, ...(options.tls && authoritiesIn(sandbox.path('tls'))), flavor };
  });
}

/** Gives root a password, over the socket and over TCP. */
function accountStatements(password: string): string {
  return `drop user if exists root@'127.0.0.1', root@'::1';
alter user root@localhost identified by '${password}';
create user root@'%' identified by '${password}';
grant all on *.* to root@'%' with grant option;
create database test;
`;
}

function commandLine(settings: Settings): string[] {
  const flags = Object.entries(settings).map(
    ([name, value]) => `--${name.replaceAll('_', '-')}=${typeof value === 'boolean' ? Number(value) : value}`,
  );
  return ['--no-defaults', ...(isRoot ? ['--user=root'] : []), ...flags];
}

/** An initialised data folder for this build of the server. Copying one is far quicker than making one. */
export async function dataTemplate(flavor: MysqlFlavor, program: string): Promise<string> {
  const build = (await run(program, ['--version'])) + JSON.stringify(SETTINGS[flavor]);
  const datadir = join(
    CACHE,
    `${flavor}-data-${createHash('sha256').update(build).digest('hex').slice(0, 8)}`,
  );
  const args = commandLine({ ...SETTINGS[flavor], datadir });
  await buildOnce(datadir, () =>
    flavor === 'mysql'
      ? run(program, [...args, '--initialize-insecure'])
      : run(join(dirname(program), '../bin/mariadb-install-db'), [
          ...args,
          ...['--auth-root-authentication-method=normal', '--skip-test-db', '--skip-name-resolve'],
        ]),
  );
  return datadir;
}
