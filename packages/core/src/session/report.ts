import type { SessionContext } from './context.js';
import type { Request } from './request.js';

/** Emits the `query` event for a statement that was sent. Call it in the caller's async context. */
export function reportQuery(
  context: SessionContext,
  request: Request,
  error: unknown,
  rowCount?: number,
): void {
  const { clock, events } = context.env;
  const { sentAt, statement, waitMs } = request;
  if (sentAt === undefined) return;
  request.sentAt = undefined;
  events.emitQuery({
    text: context.texts.show(statement),
    waitMs,
    durationMs: clock.now() - sentAt,
    rowCount,
    error,
  });
}

/**
 * Reports a failure, and points its stack at the code that awaits the call and not at a socket. Call it
 * in the `catch` of the async function that the caller awaits.
 */
export function reportFailure(context: SessionContext, request: Request, error: unknown): unknown {
  // A signal's reason belongs to whoever aborted.
  const isReason = error === request.options?.signal?.reason || error instanceof DOMException;
  if (error instanceof Error && !isReason && Object.isExtensible(error))
    Error.captureStackTrace(error, reportFailure);
  reportQuery(context, request, error);
  return error;
}
