import {
  context,
  SpanKind,
  SpanStatusCode,
  trace,
  type Attributes,
  type Span,
  type Tracer,
} from '@opentelemetry/api';
import type { PoolEvents } from '@pool/core';
import { errorAttributes } from './attributes.js';

const WINDOW_MS = 1000;
const MOST_PER_WINDOW = 1000;
const SLOW_MS = 10;
const LONGEST_TEXT = 4096;

/**
 * Makes `pool.acquire` spans. One costs the SDK a quarter of a batched read, so past a window's share
 * only a wait that was slow or failed gets one.
 */
export class AcquireSpans {
  readonly #tracer: Tracer;
  readonly #attributes: Attributes;
  #windowAt = 0;
  #started = 0;

  constructor(tracer: Tracer, attributes: Attributes) {
    this.#tracer = tracer;
    this.#attributes = attributes;
  }

  /** Gives the function that ends the wait, or `undefined` if the caller is not being traced. */
  start(): ((error: unknown) => void) | undefined {
    const parent = context.active();
    if (!trace.getSpan(parent)?.isRecording()) return undefined;
    const attributes = this.#attributes;
    const startTime = Date.now();
    if (Math.abs(startTime - this.#windowAt) >= WINDOW_MS) [this.#windowAt, this.#started] = [startTime, 0];
    if (this.#started++ < MOST_PER_WINDOW) {
      const span = this.#tracer.startSpan('pool.acquire', { attributes }, parent);
      return (error) => end(span, error);
    }
    return (error) => {
      if (error === undefined && Date.now() - startTime < SLOW_MS) return;
      end(this.#tracer.startSpan('pool.acquire', { attributes, startTime }, parent), error);
    };
  }
}

/** Records a statement that has just ended, if its caller is being traced. */
export function statementSpan(tracer: Tracer, attributes: Attributes, event: PoolEvents['query']): void {
  const parent = context.active();
  if (!trace.getSpan(parent)?.isRecording()) return;
  const { text, durationMs, waitMs, rowCount, error } = event;
  const endTime = Date.now();
  const name = /^\s*([a-z]{2,16})\b/i.exec(text)?.[1]?.toUpperCase() ?? String(attributes['db.system.name']);
  const options = { kind: SpanKind.CLIENT, startTime: endTime - durationMs, attributes };
  const span = tracer.startSpan(name, options, parent);
  span.setAttribute('db.query.text', text.slice(0, LONGEST_TEXT));
  span.setAttribute('pool.wait_time', waitMs / 1000);
  if (rowCount !== undefined) span.setAttribute('pool.row_count', rowCount);
  end(span, error, endTime);
}

function end(span: Span, error: unknown, endTime?: number): void {
  if (error !== undefined) {
    span.setAttributes(errorAttributes(error));
    span.setStatus({ code: SpanStatusCode.ERROR });
  }
  span.end(endTime);
}
