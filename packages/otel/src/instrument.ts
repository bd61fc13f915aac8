import { metrics, trace, type Meter, type MeterProvider, type TracerProvider } from '@opentelemetry/api';
import type { Pool, PoolEvents } from '@pool/core';
import { systemOf } from './attributes.js';
import { PoolMetrics } from './pool-metrics.js';
import { AcquireSpans, statementSpan } from './spans.js';

export const SCOPE = '@pool/otel';

/** A pool, or a drop-in pool from a `/compat` entry. */
export type Instrumentable = Pool | { readonly corePool: Pool };

export interface InstrumentOptions {
  /** Default: the global one, which must be registered before the call. */
  meterProvider?: MeterProvider;
  /** Default: the global one. */
  tracerProvider?: TracerProvider;
  /** Set it to false if the driver's own instrumentation already makes them. Default true. */
  statementSpans?: boolean;
}

const running = new WeakMap<Pool, Map<Meter, () => void>>();

/** Reports a pool to OpenTelemetry until it closes, or until the returned function is called. */
export function instrumentPool(target: Instrumentable, options: InstrumentOptions = {}): () => void {
  const pool = corePoolOf(target);
  const meter = (options.meterProvider ?? metrics).getMeter(SCOPE);
  const tracer = (options.tracerProvider ?? trace).getTracer(SCOPE);

  // A second call would count everything twice.
  const stops = running.get(pool) ?? new Map<Meter, () => void>();
  const earlier = stops.get(meter);
  if (earlier !== undefined) return earlier;

  const attributes = { 'db.client.connection.pool.name': pool.name };
  const statementAttributes = { ...attributes, 'db.system.name': systemOf(pool.driverName) };
  const poolMetrics = new PoolMetrics(pool, meter, attributes, statementAttributes);
  const { waitEnded, released, batched } = poolMetrics;
  const spans = new AcquireSpans(tracer, attributes);
  const unobserve = pool.observe({
    acquiring() {
      const endSpan = spans.start();
      if (endSpan === undefined) return waitEnded;
      return (waitedMs, error) => {
        waitEnded(waitedMs, error);
        endSpan(error);
      };
    },
    released,
    batched,
  });
  const onQuery = (event: PoolEvents['query']) => statementSpan(tracer, statementAttributes, event);
  if (options.statementSpans !== false) pool.on('query', onQuery);
  const stop = () => {
    if (stops.get(meter) !== stop) return;
    stops.delete(meter);
    pool.off('close', stop).off('query', onQuery);
    unobserve();
    poolMetrics.stop();
  };
  running.set(pool, stops.set(meter, stop));
  pool.on('close', stop);
  if (pool.stats().closed) stop();
  return stop;
}

export function corePoolOf(target: Instrumentable): Pool {
  const given = target as (Partial<Pool> & { corePool?: Pool }) | null | undefined;
  const pool = given?.corePool ?? given;
  if (typeof pool?.observe === 'function') return pool as Pool;
  throw new TypeError(
    "instrumentPool needs a pool from createPool, or a drop-in pool from a /compat entry. A driver's own pool is neither.",
  );
}
