import { startFaultProxy, type FaultProxy } from '@pool/conformance';
import { createCluster, createPool, type Cluster, type Pool, type PoolOptions } from '@pool/core';
import { startPgBouncer, type ReplicaSet } from '@pool/testbed';
import {
  addressOf,
  DATABASES,
  runAll,
  urlWith,
  type Database,
  type DatabaseName,
  type Server,
} from '../databases.js';
import { bankSchema } from './bank.js';
import { ResetFaults } from './reset-faults.js';

export interface Layout {
  database: DatabaseName;
  /** PgBouncer's pool mode, if the pool is to connect through it. */
  pgbouncer: 'transaction' | 'session' | undefined;
  cluster: boolean;
}

export interface Site {
  readonly database: Database;
  /** In a cluster, `server`, `url`, `proxy` and `pool` are the primary's. */
  readonly server: Server;
  /** The pool's login, without the proxy or PgBouncer. */
  readonly url: string;
  readonly proxy: FaultProxy;
  readonly pool: Pool;
  readonly resets: ResetFaults;
  /** False behind a transaction pooler, where nobody can undo a change to a session. */
  readonly ownsSessions: boolean;
  readonly cluster: Cluster | undefined;
  readonly replicaSet: ReplicaSet | undefined;
}

/** Starts the servers and pools, and ends them after `work`. */
export async function onSite<T>(
  layout: Layout,
  options: PoolOptions,
  work: (site: Site) => Promise<T>,
): Promise<T> {
  const database = DATABASES[layout.database];
  await using replicaSet = layout.cluster ? await database.startReplicaSet?.() : undefined;
  const server = replicaSet?.primary ?? (await database.start());
  try {
    const url = await database.createLogin(server.url, 'bank');
    // Without this, every borrow ends in a reset, and nothing is batched or stays prepared.
    if (layout.database === 'mysql')
      await runAll(server.url, ['grant select on performance_schema.user_variables_by_thread to bank']);
    await runAll(url, [...bankSchema(), database.tenantRoutine.create]);
    const poolMode = layout.pgbouncer;
    // More than the pool ever grows to, so that no client of session pooling waits for good.
    await using pgbouncer =
      poolMode && (await startPgBouncer(url, { poolMode, poolSize: poolMode === 'session' ? 30 : 8 }));
    await using proxy = await startFaultProxy(addressOf(pgbouncer?.url ?? url));

    const resets = new ResetFaults();
    const pooler = poolMode === 'session' ? poolMode : 'auto';
    const driverAt = ({ port }: { port: number }) => database.driver(urlWith(url, { port: String(port) }));
    const pool = createPool(resets.around(await driverAt(proxy)), {
      allowSuspension: true,
      pooler,
      ...options,
    });
    const replicas = [];
    for (const replica of replicaSet?.replicas ?? []) {
      await replicaSet?.catchUp(replica);
      replicas.push(createPool(await driverAt(replica), options));
    }
    const cluster = replicaSet && createCluster({ primary: pool, replicas });
    const ownsSessions = poolMode !== 'transaction';
    try {
      return await work({ database, server, url, proxy, pool, resets, ownsSessions, cluster, replicaSet });
    } finally {
      await (cluster ?? pool).close({ timeoutMs: 0 });
    }
  } finally {
    if (replicaSet === undefined) await server.stop();
  }
}
