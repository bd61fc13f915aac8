import type { Engine } from '../engine.js';
import type { Entry } from '../lending/entry.js';
import { SessionScope } from '../queries/scope.js';
import { Session } from '../queries/session.js';

/** Runs `onConnect` on a new or freshly reset connection, and waits for all that it started. */
export async function runSetUp(engine: Engine, entry: Entry, fresh: boolean): Promise<void> {
  const { onConnect } = engine.settings;
  if (onConnect !== undefined) await runHook(engine, entry, (scope) => onConnect(scope, { fresh }));
  engine.driver.markClean?.(entry.connection);
}

async function runHook(engine: Engine, entry: Entry, hook: (scope: SessionScope) => unknown): Promise<void> {
  entry.setUp?.undoClientChanges();
  const session = (entry.setUp = new Session(engine, entry, true));
  try {
    await hook(new SessionScope(session));
    await session.settled();
    if (session.inTransaction())
      throw engine.error('POOL_TRANSACTION_MISUSE', 'onConnect left a transaction open.');
  } finally {
    session.ended = true;
  }
}
