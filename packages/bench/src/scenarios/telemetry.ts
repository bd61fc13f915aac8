import { onPostgres, withText } from '../clients/ours.js';
import { expectEqual } from '../dataset.js';
import { underLoad } from '../measure/load.js';
import { onBothLinks, OURS, parity, type Contestant, type Scenario, type Target } from '../scenario.js';
import { pointReads } from '../workloads.js';

const CALLERS = 200;
const ON = `${OURS} (otel on)`;
const OFF = `${OURS} (otel off)`;

/** Both sides run the SDK, so they differ only in `instrumentPool`. */
function reading(callers: number, instrumented: boolean, traced: boolean): Contestant {
  return async (url) => {
    const { PrometheusExporter } = await import('@opentelemetry/exporter-prometheus');
    const { MeterProvider } = await import('@opentelemetry/sdk-metrics');
    const { NodeTracerProvider } = await import('@opentelemetry/sdk-trace-node');
    const reader = new PrometheusExporter({ preventServerStart: true });
    const meterProvider = new MeterProvider({ readers: [reader] });
    const tracerProvider = new NodeTracerProvider();
    tracerProvider.register();
    const tracer = tracerProvider.getTracer('bench');

    const pool = await onPostgres(url);
    if (instrumented) (await import('@pool/otel')).instrumentPool(pool, { meterProvider, tracerProvider });
    const reads = pointReads()(await withText(() => Promise.resolve(pool))(url));
    const inSpan = (n: number) =>
      tracer.startActiveSpan('request', async (span) => {
        const answer = await reads.start(n);
        span.end();
        return answer;
      });
    const round = underLoad(callers, {
      ...reads,
      ...(traced && { start: inSpan }),
      stats: () => pool.stats(),
    });

    return async (durationMs) => {
      const figures = await round(durationMs);
      const { scopeMetrics } = (await reader.collect()).resourceMetrics;
      expectEqual(scopeMetrics.length > 0, instrumented, 'presence of metrics');
      return figures;
    };
  };
}

function onAgainstOff(name: string, what: string, traced: boolean, targets: Target[]): Scenario[] {
  return onBothLinks({
    name,
    title: `point reads ${what}, ${CALLERS} callers`,
    group: 'telemetry',
    server: 'postgres',
    contestants: { [ON]: reading(CALLERS, true, traced), [OFF]: reading(CALLERS, false, traced) },
    targets,
    roundsFactor: 2,
  });
}

export const TELEMETRY: Scenario[] = [
  ...onAgainstOff('otel-metrics', 'with metrics', false, [{ ...parity(OFF), of: ON }]),
  // No target: one side makes a span for each statement, and the other makes none.
  ...onAgainstOff('otel-traced', 'with metrics and a span for each', true, []),
];
