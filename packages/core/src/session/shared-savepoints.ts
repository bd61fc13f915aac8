// In an ambient transaction, callers that know nothing of each other share one stack of savepoints.
import type { ActiveBorrow, BorrowFrame } from './borrow.js';

/** Call it as the statement that opens the savepoint is sent. */
export function markStart(savepoint: BorrowFrame): void {
  savepoint.writesBefore = savepoint.borrow.writes;
}

/** Call it as the savepoint's rollback is sent. If that takes another caller's write with it, nothing may commit. */
export function doomIfOthersWrote(savepoint: BorrowFrame): void {
  const { borrow, outer, ownWrites, writesBefore } = savepoint;
  if (outer?.ambientIn === undefined || borrow.writes - writesBefore === ownWrites) return;
  borrow.doomed ??= borrow.context.misuse(
    'a nested transaction was rolled back, and with it a write that was made beside it. ' +
      'In an ambient transaction, await a nested one before you write.',
  );
}

/** Its writes are still there, as happens when another caller's rollback has removed the savepoint. */
export function doomForFailedRollback(borrow: ActiveBorrow, cause: unknown): void {
  const message =
    'a nested transaction could not be rolled back by itself (see cause), so nothing was committed.';
  borrow.doomed ??= borrow.context.env.error('POOL_TRANSACTION_ROLLED_BACK', message, cause);
}
