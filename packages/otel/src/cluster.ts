import { metrics, type Meter } from '@opentelemetry/api';
import type { Cluster, ClusterStats, ReplicaState } from '@pool/core';
import { instrumentPool, SCOPE, type InstrumentOptions } from './instrument.js';
import { define, onCollection, SeriesSet, type Definitions } from './series.js';

const STATES: ReplicaState[] = ['unknown', 'up', 'behind', 'down', 'diverged'];
const READS = { name: 'pool.cluster.reads', unit: '{read}', description: 'Reads that may go to a replica' };

const SERIES: Definitions<ClusterStats> = {
  levels: STATES.map((state) => ({
    name: 'pool.cluster.replicas',
    unit: '{replica}',
    description: 'Replicas, by state',
    attributes: { 'pool.cluster.state': state },
    read: ({ replicas }) => replicas.filter((replica) => replica.state === state).length,
  })),
  totals: [
    { ...READS, attributes: { 'pool.cluster.role': 'replica' }, read: (stats) => stats.replicaReads },
    { ...READS, attributes: { 'pool.cluster.role': 'primary' }, read: (stats) => stats.primaryReads },
    define('pool.cluster.promotions', '{promotion}', 'Promotions followed', (stats) => stats.promotions),
  ],
  gauges: [],
};

const running = new WeakMap<object, Map<Meter, () => void>>();

/** Reports a cluster and its pools until they have all closed, or until the returned function is called. */
export function instrumentCluster<H>(cluster: Cluster<H>, options: InstrumentOptions = {}): () => void {
  if (!Array.isArray((cluster as Partial<Cluster> | null | undefined)?.pools)) {
    throw new TypeError(
      'instrumentCluster needs a cluster from createCluster. For a pool, use instrumentPool.',
    );
  }
  const meter = (options.meterProvider ?? metrics).getMeter(SCOPE);
  const stops = running.get(cluster) ?? new Map<Meter, () => void>();
  const earlier = stops.get(meter);
  if (earlier !== undefined) return earlier;

  const { pools, name } = cluster;
  const series = new SeriesSet(meter, { 'pool.cluster.name': name }, SERIES, cluster.stats());
  const flush = () => series.update(cluster.stats());
  const undo = [onCollection(meter, flush), ...pools.map((pool) => instrumentPool(pool, options))];
  const stopIfClosed = () => {
    if (pools.every((pool) => pool.stats().closed)) stop();
  };
  const stop = () => {
    if (stops.get(meter) !== stop) return;
    stops.delete(meter);
    for (const pool of pools) pool.off('close', stopIfClosed);
    for (const step of undo) step();
    flush();
    series.end();
  };
  running.set(cluster, stops.set(meter, stop));
  for (const pool of pools) pool.on('close', stopIfClosed);
  stopIfClosed();
  return stop;
}
