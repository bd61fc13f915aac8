import { createRequire } from 'node:module';
import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
import { BatchSpanProcessor, NodeTracerProvider, type SpanExporter } from '@opentelemetry/sdk-trace-node';

/** Records every request and statement with OpenTelemetry's SDK and its pg instrumentation. Call it before pg loads. */
export function startTracing() {
  let exported = 0;
  const exporter: SpanExporter = {
    export(spans, done) {
      exported += spans.length;
      // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- SUCCESS, from a package that is not ours to import
      done({ code: 0 });
    },
    shutdown: () => Promise.resolve(),
  };
  const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] });
  provider.register();
  // It would give only the stock pool a span for each borrow, at the stock pool's cost.
  new PgInstrumentation({ ignoreConnectSpans: true }).enable();
  createRequire(import.meta.url)('pg'); // it patches what `require` loads
  return {
    tracer: provider.getTracer('app'),
    async spanCount() {
      await provider.forceFlush();
      return exported;
    },
  };
}
