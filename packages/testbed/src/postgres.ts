import { randomUUID } from 'node:crypto';
import { appendFile, cp, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { unprivileged } from './account.js';
import { adminQuery } from './admin-query.js';
import { authoritiesIn, createCertificates, type Authorities } from './certificates.js';
import { freePort } from './free-port.js';
import { serverProgram } from './programs.js';
import { Sandbox } from './sandbox.js';
import {
  HOST,
  listenAddresses,
  startServer,
  type Server,
  type ServerOptions,
  type Settings,
} from './server.js';
import { waitUntil } from './wait-until.js';

export interface PostgresServer extends Server, Partial<Authorities> {
  /** The folder of `socketPath`, which is what PostgreSQL clients take as their host. */
  readonly socketDirectory: string;
  /** Starts an asynchronous streaming replica with the same users and options. It has its own `stop`. */
  startReplica(): Promise<PostgresServer>;
  /** Resolves once this replica has replayed all that `primary` had committed at the call. */
  catchUp(primary: Server): Promise<void>;
  /** Makes this replica a primary. Its connections stay open. */
  promote(): Promise<void>;
  /** Restarts this primary as a standby that follows nobody. `promote` undoes it. */
  demote(): Promise<void>;
  /** Sets `default_transaction_read_only`, for open connections too, as a managed failover does. */
  setReadOnly(readOnly: boolean): Promise<void>;
}

interface Cluster {
  program: string;
  password: string;
  options: ServerOptions;
}

const SETTINGS: Settings = {
  max_connections: 300,
  shared_buffers: '32MB',
  // Commits still reach the operating system, so they outlive a crash of the server.
  fsync: false,
  wal_keep_size: '64MB',
  wal_retrieve_retry_interval: '100ms',
  timezone: 'UTC',
};

export function startPostgres(options: ServerOptions & { tls: true }): Promise<PostgresServer & Authorities>;
export function startPostgres(options?: ServerOptions): Promise<PostgresServer>;
export async function startPostgres(options: ServerOptions = {}): Promise<PostgresServer> {
  const cluster = { program: await serverProgram('postgres'), password: randomUUID(), options };
  return startNode(cluster, async (sandbox) => {
    await writeFile(sandbox.path('password'), cluster.password);
    await sandbox.handOver();
    await sandbox.run(join(dirname(cluster.program), 'initdb'), [
      ...['--pgdata=data', '--username=postgres', '--pwfile=password', '--auth=scram-sha-256'],
      ...['--encoding=UTF8', '--locale=C', '--no-sync'],
    ]);
    const tls = { ssl: true, ssl_cert_file: '../tls/server.crt', ssl_key_file: '../tls/server.key' };
    if (options.tls) await createCertificates(sandbox.path('tls'));
    // In the file and not on the command line, where ALTER SYSTEM could not override them.
    const lines = Object.entries({ ...SETTINGS, ...(options.tls && tls), ...options.settings }).map(
      ([name, value]) => `${name} = '${String(value).replace(/['\\]/g, '$&$&')}'\n`,
    );
    await appendFile(sandbox.path('data/postgresql.conf'), lines.join(''));
  });
}

function startNode(
  cluster: Cluster,
  createData: (sandbox: Sandbox) => Promise<void>,
): Promise<PostgresServer> {
  const { program, password, options } = cluster;
  const sandbox = new Sandbox(unprivileged, 'SIGQUIT');
  return sandbox.setUp(async () => {
    await createData(sandbox);
    const port = await freePort();
    const url = `postgres://postgres:${password}@${HOST}:${port}/postgres`;
    const server = await startServer(sandbox, {
      program,
      args: ['-D', 'data', '-h', listenAddresses(options), '-p', String(port), '-k', sandbox.directory],
      haltSignal: 'SIGINT',
      url,
      socketPath: sandbox.path(`.s.PGSQL.${port}`),
    });

    return {
      ...server,
      ...(options.tls && authoritiesIn(sandbox.path('tls'))),
      socketDirectory: sandbox.directory,
      startReplica: () =>
        startNode(cluster, async (replica) => {
          await replica.run(join(dirname(program), 'pg_basebackup'), [
            ...[
              `--dbname=${url}`,
              '--pgdata=data',
              '--write-recovery-conf',
              '--checkpoint=fast',
              '--no-sync',
            ],
          ]);
          if (options.tls) await cp(sandbox.path('tls'), replica.path('tls'), { recursive: true });
        }),
      async catchUp(primary) {
        const position = await valueOf<string>(primary.url, 'pg_current_wal_flush_lsn()');
        await waitUntil('the replica has caught up', () =>
          valueOf(url, `pg_last_wal_replay_lsn() >= '${position}'`),
        );
      },
      async promote() {
        if (!(await valueOf(url, 'pg_promote()'))) throw new Error('The replica was not promoted in time');
      },
      async demote() {
        await adminQuery(url, 'alter system reset primary_conninfo');
        await server.halt();
        await sandbox.run('touch', ['data/standby.signal']);
        await server.start();
      },
      async setReadOnly(readOnly) {
        await adminQuery(url, `alter system set default_transaction_read_only = ${String(readOnly)}`);
        await adminQuery(url, 'select pg_reload_conf()');
        await waitUntil('the setting is reloaded', () =>
          valueOf(url, `current_setting('default_transaction_read_only')::boolean = ${String(readOnly)}`),
        );
      },
    };
  });
}

async function valueOf<T = boolean>(url: string, expression: string): Promise<T> {
  const [row] = await adminQuery(url, `select ${expression} as value`);
  return row?.value as T;
}
