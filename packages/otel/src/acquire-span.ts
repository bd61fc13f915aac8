import { context, SpanStatusCode, trace, type Attributes, type Span, type Tracer } from '@opentelemetry/api';

const WINDOW_MS = 1000;
const MOST_PER_WINDOW = 1000;
const SLOW_MS = 10;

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

function end(span: Span, error: unknown): void {
  if (error !== undefined) {
    span.setAttribute('error.type', errorType(error));
    span.setStatus({ code: SpanStatusCode.ERROR });
  }
  span.end();
}

/** Never the message: an abort reason or a driver's error may quote a user's values. */
function errorType(error: unknown): string {
  if (!(error instanceof Error)) return '_OTHER';
  return error.name === 'PoolError' && 'code' in error ? String(error.code) : error.name;
}
