// How a borrow ends, whatever it has left running.
import type { ActiveBorrow } from './borrow.js';

export function release(borrow: ActiveBorrow): void {
  if (borrow.close()) handBack(borrow);
}

/** Frees the slot at once. A write that its caller still awaits is left to the server, as stock pools do. */
export function evict(borrow: ActiveBorrow): void {
  if (!borrow.close()) return;
  borrow.isSpared = borrow.mustFinish && borrow.isAwaited();
  borrow.context.pool.closer.close(borrow.session.entry, 'requested');
}

/** Gives the connection of a closed borrow back, once whatever still runs on it has been dealt with. */
export function handBack(borrow: ActiveBorrow): void {
  const { context, session } = borrow;
  const { entry, pendingCommit } = session;
  if (entry.isClosed()) return;
  if (pendingCommit !== undefined)
    return void context.pool.drain(entry, pendingCommit).then(() => handBack(borrow));
  if (!borrow.isCancelling() && !borrow.isWorking()) return session.release();

  const next = afterRunningWork(borrow);
  if (next === 'close') return context.pool.closer.close(entry, 'released-busy');
  if (next === 'clean') return session.release();
  if (next === 'finish, then close') entry.retire('released-busy');
  const answered = borrow.runner.run(() => borrow.handleUse?.untilAnswered() ?? Promise.resolve(), undefined);
  void context.pool.drain(entry, answered).then(() => entry.isClosed() || session.release());
}

function afterRunningWork(borrow: ActiveBorrow): 'close' | 'clean' | 'finish' | 'finish, then close' {
  if (borrow.status() === 'streaming') return 'close';
  if (borrow.isCancelling()) return 'finish';
  // The driver's own timeout has failed the statement, which still runs. Cleaning waits, but not for long.
  if (!borrow.isAwaited()) return borrow.isOneStatement ? 'close' : 'clean';
  if (borrow.context.rules.answersAfterRelease && borrow.session.entry.evictReason === undefined)
    return 'finish';
  return borrow.mustFinish ? 'finish, then close' : 'close';
}
