import {
  MeterProvider,
  MetricReader,
  type CollectionResult,
  type MetricData,
  type MetricProducer,
} from '@opentelemetry/sdk-metrics';
import {
  corePoolOf,
  instrumentPool,
  SCOPE,
  type Instrumentable,
  type InstrumentOptions,
} from './instrument.js';

/** The metrics of the open pools of one name, in an SDK of their own that can be thrown away. */
class Store extends MetricReader {
  readonly meterProvider: MeterProvider = new MeterProvider({ readers: [this] });
  readonly pools = new Set<object>();
  protected onForceFlush = () => Promise.resolve();
  protected onShutdown = () => Promise.resolve();
}

/**
 * For programs that open and close pools as they run. A `MeterProvider` exports a cumulative series for
 * ever; a reader that has this among its `metricProducers` exports a pool's series only while it is open.
 */
export class PoolMetricProducer implements MetricProducer {
  readonly #stores = new Map<string, Store>();
  readonly #blank = new Store();

  /** Like `instrumentPool`, with the metrics going to this producer. */
  instrumentPool(target: Instrumentable, options?: Omit<InstrumentOptions, 'meterProvider'>): () => void {
    const pool = corePoolOf(target);
    const store = this.#stores.get(pool.name) ?? new Store();
    const stopInstrumenting = instrumentPool(pool, { ...options, meterProvider: store.meterProvider });
    const stop = () => {
      pool.off('close', stop);
      stopInstrumenting();
      if (store.pools.delete(pool) && store.pools.size === 0) this.#stores.delete(pool.name);
    };
    store.pools.add(pool);
    this.#stores.set(pool.name, store);
    pool.on('close', stop);
    if (pool.stats().closed) stop();
    return stop;
  }

  async collect(): Promise<CollectionResult> {
    const { resource } = (await this.#blank.collect()).resourceMetrics;
    const results = await Promise.all([...this.#stores.values()].map((store) => store.collect()));

    // Prometheus accepts each metric once, with all of its series together.
    const byName = new Map<string, MetricData>();
    for (const { metrics } of results.flatMap((result) => result.resourceMetrics.scopeMetrics)) {
      for (const metric of metrics) {
        const points: unknown[] | undefined = byName.get(metric.descriptor.name)?.dataPoints;
        if (points === undefined) byName.set(metric.descriptor.name, metric);
        else points.push(...metric.dataPoints);
      }
    }
    const scopeMetrics = byName.size > 0 ? [{ scope: { name: SCOPE }, metrics: [...byName.values()] }] : [];
    return {
      resourceMetrics: { resource, scopeMetrics },
      errors: results.flatMap((result) => result.errors),
    };
  }
}
