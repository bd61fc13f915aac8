import type { Attributes, Meter } from '@opentelemetry/api';
import type { Pool, PoolEvents, PoolListener, PoolStats } from '@pool/core';
import { SampledHistogram } from './sampled-histogram.js';
import { onCollection, SeriesSet } from './series.js';
import { poolSeries } from './stat-series.js';
import { StatementMetrics } from './statement-metrics.js';

const SECONDS = [0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30];
const BATCH_SIZES = [2, 4, 8, 16, 32, 64, 128];

/** One pool's metrics. Little happens per borrow: the SDK is told when it collects. */
export class PoolMetrics {
  readonly #pool: Pool;
  readonly #series: SeriesSet<PoolStats>;
  readonly #histograms: Record<'create' | 'wait' | 'use' | 'batch', SampledHistogram>;
  readonly #statements: StatementMetrics;
  readonly #undo: (() => void)[] = [];

  constructor(pool: Pool, meter: Meter, attributes: Attributes, statementAttributes: Attributes) {
    const histogram = (name: string, description: string, unit = 's', explicitBucketBoundaries = SECONDS) =>
      new SampledHistogram(
        meter.createHistogram(name, { unit, description, advice: { explicitBucketBoundaries } }),
        attributes,
      );
    this.#pool = pool;
    const stats = pool.stats();
    this.#series = new SeriesSet(meter, attributes, poolSeries(stats), stats);
    this.#histograms = {
      create: histogram('db.client.connection.create_time', 'Time to open a connection'),
      wait: histogram('db.client.connection.wait_time', 'Time to get a connection'),
      use: histogram('db.client.connection.use_time', 'Time from borrow to return'),
      batch: histogram('pool.batch.size', 'Reads sent together', '{read}', BATCH_SIZES),
    };
    const evictions = meter.createCounter('pool.evictions', {
      unit: '{connection}',
      description: 'Connections closed, by reason',
    });
    this.#listen('evict', ({ reason }) => evictions.add(1, { ...attributes, 'pool.evict.reason': reason }));
    this.#listen('connect', ({ durationMs }) => this.#histograms.create.record(durationMs / 1000));
    this.#statements = new StatementMetrics(meter, statementAttributes);
    this.#listen('query', ({ durationMs, error }) => this.#statements.record(durationMs, error));
    this.#undo.push(onCollection(meter, () => this.#flush()));
  }

  readonly waitEnded = (waitedMs: number, error?: unknown): void => {
    if (error === undefined) this.#histograms.wait.record(waitedMs / 1000);
  };

  readonly released = (heldMs: number): void => this.#histograms.use.record(heldMs / 1000);

  readonly batched = (size: number): void => this.#histograms.batch.record(size);

  /** The API cannot remove a series, and a cumulative reader repeats its last value: so levels end at 0. */
  stop(): void {
    for (const undo of this.#undo) undo();
    this.#flush();
    this.#series.end();
  }

  #flush(): void {
    this.#series.update(this.#pool.stats());
    this.#statements.flush();
    for (const histogram of Object.values(this.#histograms)) histogram.flush();
  }

  #listen<E extends keyof PoolEvents>(event: E, listener: PoolListener<E>): void {
    this.#pool.on(event, listener);
    this.#undo.push(() => this.#pool.off(event, listener));
  }
}
