// Where a drop-in follows the pool that it replaces, and not our own API.
import type { Environment } from '../environment.js';
import type { ConnectionPool } from '../pool/connection-pool.js';
import type { BorrowRules } from '../session/rules.js';
import { isConnectTimeout } from './stock-errors.js';

const STANDSTILL_MS = 30_000;

export function stockRules(
  {
    borrowMethod,
    setUpHook,
    rowCountOf,
  }: Pick<BorrowRules, 'rowCountOf'> & { borrowMethod: string; setUpHook: string },
  warn: (code: string, message: string) => void,
): BorrowRules {
  const warned = new Set<string>();
  const warnOnce = (code: string, message: string) => {
    if (!warned.has(code)) warn(code, message);
    warned.add(code);
  };
  return {
    sessionAdvice:
      `Use ${borrowMethod} for statements that share a session, or ${setUpHook} for a setting that every ` +
      "connection needs. poolOptions.sessionReset: 'never' lets session state reach later callers, as before.",
    answersAfterRelease: true,
    allowsStrayEnd: true,
    rowCountOf,
    changingSharedSession: ({ message }) =>
      warnOnce('POOL_SHARED_SESSION', message.replace(/^Pool ".*?": /, '')),
    onlyChangedSession: () =>
      warnOnce(
        'POOL_SESSION_UNDONE',
        'a borrower did nothing but change the session, and the reset at release undid it. ' +
          `For a setting that every connection needs, use ${setUpHook}.`,
      ),
  };
}

/** With no connection that is known to work, a failed connect is the waiting callers' error. */
export function failWithNoConnection(env: Environment, connections: ConnectionPool): void {
  const { bag, checker, line } = connections;
  // Borrowed connections hang in a network that is gone, and nothing would come of waiting for them.
  const allSilent = () => {
    const since = env.clock.now() - env.config.connectTimeoutMs;
    return [...bag.entries].every((entry) => entry.aliveAt <= since);
  };
  connections.onConnectFailed = (error) => {
    const overdue = checker.size - checker.onTime;
    if (bag.entries.size === overdue || (isConnectTimeout(error()) && allSilent())) line.rejectAll(error);
  };
}

/** A stock pool lets callers wait for ever. Here they fail once nothing at all has moved for a long time. */
export function failAtStandstill({ counters }: Environment, { bag, heartbeat, line }: ConnectionPool): void {
  let lastMove = { activity: 0, awakeMs: 0 };
  heartbeat.onBeat(() => {
    let activity = counters.acquired;
    let isWorking = line.size === 0;
    for (const { session } of isWorking ? [] : bag.entries) {
      activity += session.activity();
      isWorking ||= session.awaitsReply();
    }
    const moved = isWorking || activity !== lastMove.activity;
    if (!moved && heartbeat.awakeMs - lastMove.awakeMs < STANDSTILL_MS) return;
    if (!moved) line.timeOutAll();
    lastMove = { activity, awakeMs: heartbeat.awakeMs };
  });
}
