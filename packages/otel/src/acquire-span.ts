import { SpanStatusCode, type Attributes, type Tracer } from '@opentelemetry/api';

/** Starts a child of the active span, and gives the function that ends it. */
export function startAcquireSpan(tracer: Tracer, attributes: Attributes): (error: unknown) => void {
  const span = tracer.startSpan('pool.acquire', { attributes });
  return (error) => {
    if (error !== undefined) {
      span.setAttribute('error.type', errorType(error));
      span.setStatus({ code: SpanStatusCode.ERROR });
    }
    span.end();
  };
}

/** Never the message: an abort reason or a driver's error may quote a user's values. */
function errorType(error: unknown): string {
  if (!(error instanceof Error)) return '_OTHER';
  return error.name === 'PoolError' && 'code' in error ? String(error.code) : error.name;
}
