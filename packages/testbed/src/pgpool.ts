import { writeFile } from 'node:fs/promises';
import { unprivileged } from './account.js';
import { freePort } from './free-port.js';
import { serverProgram } from './programs.js';
import { Sandbox } from './sandbox.js';
import { HOST, startServer, type Server, type Settings } from './server.js';

export interface PgpoolOptions {
  /** Lines of pgpool.conf, which override the testbed's. */
  settings?: Settings;
}

/**
 * Starts Pgpool-II in front of a primary and its streaming replicas. Every read that it balances goes to a
 * replica, so a test can count on that. Its URL has the primary's user, password and database.
 */
export async function startPgpool(
  primary: Pick<Server, 'url'>,
  replicas: readonly Pick<Server, 'url'>[] = [],
  { settings }: PgpoolOptions = {},
): Promise<Server> {
  const program = await serverProgram('pgpool');
  const target = new URL(primary.url);
  const user = decodeURIComponent(target.username);
  const password = decodeURIComponent(target.password);
  const backends = [primary, ...replicas].flatMap(({ url }, at): [string, string | number][] => [
    [`backend_hostname${at}`, new URL(url).hostname],
    [`backend_port${at}`, new URL(url).port],
    [`backend_weight${at}`, at === 0 && replicas.length > 0 ? 0 : 1],
    [`backend_flag${at}`, 'DISALLOW_TO_FAILOVER'],
  ]);

  const sandbox = new Sandbox(unprivileged, 'SIGQUIT');
  return sandbox.setUp(async () => {
    const port = await freePort();
    const lines = Object.entries({
      backend_clustering_mode: 'streaming_replication',
      listen_addresses: HOST,
      port,
      pcp_listen_addresses: '',
      pcp_port: await freePort(),
      // Version 4.4 renamed the first, and each version ignores the name that it does not know.
      socket_dir: sandbox.directory,
      unix_socket_directories: sandbox.directory,
      pcp_socket_dir: sandbox.directory,
      logdir: sandbox.directory,
      pid_file_name: sandbox.path('pgpool.pid'),
      pool_passwd: sandbox.path('pool_passwd'),
      // Each client takes a process, and one more client waits.
      num_init_children: 24,
      sr_check_user: user,
      sr_check_password: password,
      ...Object.fromEntries(backends),
      ...settings,
    }).map(([name, value]) => `${name} = '${String(value).replaceAll("'", "''")}'\n`);
    await writeFile(sandbox.path('pgpool.conf'), lines.join(''));
    await writeFile(sandbox.path('pool_passwd'), `${user}:TEXT${password}\n`);
    await writeFile(sandbox.path('pcp.conf'), '');
    return startServer(sandbox, {
      program,
      args: ['--dont-detach', '--discard-status', '-f', 'pgpool.conf', '-F', 'pcp.conf'],
      haltSignal: 'SIGINT',
      url: Object.assign(new URL(target), { host: `${HOST}:${port}`, search: '' }).href,
      socketPath: sandbox.path(`.s.PGSQL.${port}`),
    });
  });
}
