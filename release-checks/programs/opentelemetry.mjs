// OpenTelemetry's own instrumentation of the drivers, exporting to memory.
import { MySQL2Instrumentation } from '@opentelemetry/instrumentation-mysql2';
import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
import * as sdk from '@opentelemetry/sdk-trace-node';
import { register } from 'node:module';

register('@opentelemetry/instrumentation/hook.mjs', import.meta.url);

const exporter = new sdk.InMemorySpanExporter();
const provider = new sdk.NodeTracerProvider({ spanProcessors: [new sdk.SimpleSpanProcessor(exporter)] });
provider.register();
new PgInstrumentation().setTracerProvider(provider);
new MySQL2Instrumentation().setTracerProvider(provider);
const tracer = provider.getTracer('test');

globalThis.tracer = {
  inSpan: (name, work) => tracer.startActiveSpan(name, (span) => work().finally(() => span.end())),
  async spans() {
    await provider.forceFlush();
    return exporter.getFinishedSpans().map((span) => ({
      name: span.name,
      id: span.spanContext().spanId,
      parent: span.parentSpanContext?.spanId,
      statement: span.attributes['db.query.text'] ?? span.attributes['db.statement'],
    }));
  },
};
