import { ActiveBorrow } from './borrow.js';
import type { PoolOptions } from './queryable.js';
import { Scope } from './scope.js';
import type { Session } from './session.js';

/** Runs `onConnect` on a new or freshly reset connection, and waits for all that it started. */
export async function runSetUp(session: Session, fresh: boolean): Promise<void> {
  const { config, driver } = session.context.env;
  const onConnect = config.onConnect as PoolOptions['onConnect'];
  if (onConnect !== undefined) {
    session.undoSetUp?.();
    const borrow = new ActiveBorrow(session, true);
    session.undoSetUp = () => borrow.undoClientChanges();
    try {
      await onConnect(new Scope(borrow, undefined, undefined), { fresh });
      await borrow.settled();
      if (session.inTransaction()) throw session.context.misuse('onConnect left a transaction open.');
    } finally {
      borrow.ended = true;
    }
  }
  await driver.session?.afterSetUp?.(session.entry.connection);
  if (fresh) session.becameClean();
}
