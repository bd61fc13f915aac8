/**
 * Hands a promise's outcome to a callback, in the caller's async context and outside any promise chain,
 * so that what the callback throws is an uncaught exception, as with the stock drivers.
 */
export function deliver<T>(
  outcome: Promise<T>,
  succeed: (value: T) => void,
  fail: (error: Error) => void,
): void {
  outcome.then(
    (value) => process.nextTick(succeed, value),
    (error: unknown) => process.nextTick(fail, error),
  );
}
