import { randomBytes } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { adminQuery } from './admin-query.js';
import { startMysql, type MysqlFlavor } from './mysql.js';
import { startPostgres } from './postgres.js';
import type { Server, ServerOptions, Settings } from './server.js';
import { waitUntil } from './wait-until.js';

export interface ReplicaSetOptions extends Pick<ServerOptions, 'settings'> {
  /** Default 1. */
  replicas?: number;
}

/** A primary and its asynchronous streaming replicas. Kill and restart one with its own `halt` and `start`. */
export interface ReplicaSet extends AsyncDisposable {
  /** The server that was the primary at the start. */
  readonly primary: Server;
  readonly replicas: readonly Server[];
  /** The replica goes on receiving changes, but applies none. */
  pause(replica: Server): Promise<void>;
  resume(replica: Server): Promise<void>;
  /** The replica stops receiving changes, until it is told to `follow`. */
  detach(replica: Server): Promise<void>;
  follow(replica: Server, primary: Server): Promise<void>;
  /** Makes the replica a primary once it has applied what it received. The other servers are not told. */
  promote(replica: Server): Promise<void>;
  /** Resolves once the replica has applied all that `primary` had committed at the call. */
  catchUp(replica: Server, primary?: Server): Promise<void>;
  stop(): Promise<void>;
}

interface Engine extends Pick<ReplicaSet, 'pause' | 'resume' | 'detach' | 'follow' | 'promote'> {
  startPrimary: () => Promise<Server>;
  startReplica: () => Promise<Server>;
  catchUp(replica: Server, primary: Server): Promise<void>;
}

export async function startReplicaSet(
  kind: 'postgres' | MysqlFlavor,
  { replicas: count = 1, settings }: ReplicaSetOptions = {},
): Promise<ReplicaSet> {
  const { startPrimary, startReplica, ...controls } =
    kind === 'postgres' ? postgresEngine(settings) : mysqlEngine(kind, settings);
  const primary = await startPrimary();
  const replicas: Server[] = [];
  async function stop() {
    await Promise.all([primary, ...replicas].map((server) => server.stop()));
  }
  try {
    while (replicas.length < count) replicas.push(await startReplica());
    for (const replica of replicas) await controls.follow(replica, primary);
  } catch (error) {
    await stop();
    throw error;
  }
  return {
    ...controls,
    primary,
    replicas,
    catchUp: (replica, source = primary) => controls.catchUp(replica, source),
    stop,
    [Symbol.asyncDispose]: stop,
  };
}

async function run(server: Server, ...statements: string[]): Promise<void> {
  for (const statement of statements) await adminQuery(server.url, statement);
}

async function valueOf(server: Server, expression: string): Promise<string> {
  const [row] = await adminQuery(server.url, `select ${expression} as value`);
  return String(row?.value);
}

function until(server: Server, condition: string): Promise<void> {
  return waitUntil(condition, async () => ['true', '1'].includes(await valueOf(server, condition)));
}

function postgresEngine(settings?: Settings): Engine {
  const started = startPostgres({ settings: { ...settings } });
  const setSource = (replica: Server, url: string) =>
    run(replica, `alter system set primary_conninfo = '${url}'`, 'select pg_reload_conf()');
  const resume = (replica: Server) => run(replica, 'select pg_wal_replay_resume()');
  return {
    startPrimary: () => started,
    startReplica: async () => (await started).startReplica(),
    async pause(replica) {
      await run(replica, 'select pg_wal_replay_pause()');
      await until(replica, `pg_get_wal_replay_pause_state() = 'paused'`);
    },
    resume,
    async detach(replica) {
      await setSource(replica, '');
      await until(replica, 'not exists (select from pg_stat_wal_receiver)');
    },
    async follow(replica, primary) {
      await setSource(replica, primary.url);
      const streaming = `status = 'streaming' and sender_port = ${primary.port}`;
      await until(replica, `exists (select from pg_stat_wal_receiver where ${streaming})`);
    },
    async promote(replica) {
      await resume(replica);
      await run(replica, 'select pg_promote()');
      await until(replica, 'not pg_is_in_recovery()');
    },
    async catchUp(replica, primary) {
      const position = await valueOf(primary, 'pg_current_wal_flush_lsn()');
      await until(replica, `pg_last_wal_replay_lsn() >= '${position}'`);
    },
  };
}

const GTID_SETTINGS: Record<MysqlFlavor, Settings> = {
  mysql: { gtid_mode: 'ON', enforce_gtid_consistency: 'ON', replica_parallel_workers: 1 },
  mariadb: { log_slave_updates: true, gtid_strict_mode: true },
};

function mysqlEngine(flavor: MysqlFlavor, settings?: Settings): Engine {
  const isMysql = flavor === 'mysql';
  // Shorter than root's: MySQL takes at most 32 characters for replication.
  const password = randomBytes(12).toString('hex');
  let lastId = 0;

  async function start(role: Settings) {
    const replication = {
      log_bin: 'binlog',
      relay_log: 'relay',
      relay_log_recovery: true,
      sync_binlog: 0,
      server_id: ++lastId,
    };
    const server = await startMysql({
      flavor,
      settings: { ...replication, ...GTID_SETTINGS[flavor], ...role, ...settings },
    });
    if (isMysql) {
      // Every copy of the data template has the same server UUID, until it is made to choose a new one.
      await rm(join(dirname(server.socketPath), 'data/auto.cnf'));
      await server.restart({ crash: true });
    }
    await run(
      server,
      `create user replication identified by '${password}'`,
      'grant replication slave on *.* to replication',
    );
    // Each server made its own accounts and database, which must not be replicated.
    await run(server, isMysql ? 'reset binary logs and gtids' : 'reset master');
    return server;
  }

  function source({ host, port }: Server): string {
    const login = [`host = '${host}'`, `port = ${port}`, `user = 'replication'`, `password = '${password}'`];
    const options = [...login, 'connect_retry = 1', isMysql ? 'auto_position = 1' : 'use_gtid = slave_pos'];
    const list = options.map((option) => `${isMysql ? 'source' : 'master'}_${option}`).join(', ');
    return isMysql
      ? `change replication source to ${list}, get_source_public_key = 1`
      : `change master to ${list}, master_ssl = 0`;
  }

  const hasApplied = (gtids: string) =>
    isMysql ? `gtid_subset('${gtids}', @@global.gtid_executed)` : `master_gtid_wait('${gtids}', 0) = 0`;
  const resume = (replica: Server) => run(replica, 'start replica sql_thread');
  return {
    startPrimary: () => start({}),
    async startReplica() {
      const replica = await start({ read_only: true });
      // Plain read_only does not hold root back. MariaDB has nothing stronger.
      if (isMysql) await run(replica, 'set persist super_read_only = 1');
      return replica;
    },
    pause: (replica) => run(replica, 'stop replica sql_thread'),
    resume,
    detach: (replica) => run(replica, 'stop replica io_thread'),
    follow: (replica, primary) => run(replica, 'stop replica', source(primary), 'start replica'),
    async promote(replica) {
      await resume(replica);
      const [status] = await adminQuery<Record<string, string>>(replica.url, 'show replica status');
      await until(replica, hasApplied(status?.Retrieved_Gtid_Set ?? status?.Gtid_IO_Pos ?? ''));
      await run(replica, 'stop replica', 'reset replica all', 'set global read_only = 0');
    },
    async catchUp(replica, primary) {
      await until(
        replica,
        hasApplied(await valueOf(primary, isMysql ? '@@gtid_executed' : '@@gtid_binlog_pos')),
      );
    },
  };
}
