import { inspect } from 'node:util';
import { context, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { instrumentPool } from '@pool/otel';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { openPool } from './fixtures.js';

const exporter = new InMemorySpanExporter();
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
provider.register();
beforeEach(() => exporter.reset());

function tracedPool() {
  const pool = openPool({ max: 1 });
  instrumentPool(pool);
  return pool;
}

const inTrace = (work) => trace.getTracer('test').startActiveSpan('request', work);

test("each caller's span lies under its own trace, whoever freed the connection", async () => {
  const pool = tracedPool();
  const request = () => inTrace((span) => pool.use(() => span.spanContext().spanId));
  const parents = [...(await Promise.all([request(), request(), request()])), await request()];

  const spans = exporter.getFinishedSpans();
  expect(spans.map((span) => span.parentSpanContext.spanId)).toEqual(parents);
  expect(spans[0].name).toBe('pool.acquire');
  expect(spans[0].attributes).toEqual({ 'db.client.connection.pool.name': 'main' });
});

test('starts no span for a caller who is not being traced', async () => {
  const pool = tracedPool();
  const notRecording = trace.wrapSpanContext({
    traceId: '1'.repeat(32),
    spanId: '1'.repeat(16),
    traceFlags: 1,
  });
  await pool.use(() => undefined);
  await context.with(trace.setSpan(context.active(), notRecording), () => pool.use(() => undefined));
  expect(exporter.getFinishedSpans()).toEqual([]);
});

test('a failed acquire gives the type of its error, and none of its text', async () => {
  const pool = tracedPool();
  const held = await pool.acquire();
  await expect(inTrace(() => pool.acquire({ timeoutMs: 5 }))).rejects.toThrow();
  for (const reason of [new RangeError('hunter2'), 'hunter2']) {
    const controller = new AbortController();
    const waiting = inTrace(() => pool.acquire({ signal: controller.signal }));
    controller.abort(reason);
    await expect(waiting).rejects.toBe(reason);
  }
  held.release();

  const spans = exporter
    .getFinishedSpans()
    .map(({ attributes, status, events }) => ({ attributes, status, events }));
  expect(spans.map((span) => span.attributes['error.type'])).toEqual([
    'POOL_ACQUIRE_TIMEOUT',
    'RangeError',
    '_OTHER',
  ]);
  expect(spans.map((span) => span.status.code)).toEqual(Array(3).fill(SpanStatusCode.ERROR));
  expect(inspect(spans, { depth: 5 })).not.toContain('hunter2');
});

test('past 1,000 in a second, only slow and failed waits get a span', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const pool = tracedPool();
  const quick = () => inTrace(() => pool.use(() => undefined));
  for (let n = 0; n < 1010; n++) await quick();
  expect(exporter.getFinishedSpans()).toHaveLength(1000);

  exporter.reset();
  const held = await pool.acquire();
  const slow = inTrace((span) => pool.use(() => span.spanContext().spanId));
  await expect(inTrace(() => pool.acquire({ timeoutMs: 1 }))).rejects.toThrow();
  vi.advanceTimersByTime(30);
  held.release();
  const parent = await slow;
  const [failed, served] = exporter.getFinishedSpans();
  expect(failed.status.code).toBe(SpanStatusCode.ERROR);
  expect(served.parentSpanContext.spanId).toBe(parent);
  expect(served.duration).toEqual([0, 30e6]);

  vi.advanceTimersByTime(1000);
  await quick();
  expect(exporter.getFinishedSpans()).toHaveLength(3);
});
