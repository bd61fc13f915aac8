import { performance } from 'node:perf_hooks';
import type { ConnectContext } from '@pool/core';
import { untilAborted } from '@pool/core/adapter';
import { MysqlConnection } from './connection.js';
import type { Habits } from './habits.js';
import type { Settings } from './internals.js';
import { PING } from './protocol.js';
import { identify } from './server.js';

/** An answer that takes this long, beyond a few logins' time, is queueing in a pooler. */
const QUEUED_MS = 250;
/** After this long, beyond a few logins' time, overlapping commands count as lost on the way. */
const SWALLOWED_MS = 1500;
const NO_OVERLAP_MS = 300_000;

/** Logs in, and finds out what the server and the way to it can take. */
export async function connect(
  settings: Settings,
  signal: AbortSignal,
  context: ConnectContext,
  habits: Habits,
): Promise<MysqlConnection> {
  signal.throwIfAborted();
  const connection = new MysqlConnection(settings, context, habits);
  const { pipeline, session } = connection.parts;
  const startedAt = performance.now();
  const open = async () => {
    const greeting = await connection.logIn();
    const slackMs = 4 * (performance.now() - startedAt);
    const identified = identify(pipeline, greeting, context.pooler).then(
      (server) => (connection.server = server),
    );
    const isPooled = context.pooler === 'session' || context.pooler === 'transaction';
    const server = isPooled ? undefined : await within(QUEUED_MS + slackMs, identified);
    if (!server?.mayOverlap || settings.compress || performance.now() < habits.noOverlapUntilMs) {
      // The first statement waits for this, and the connect does not.
      session.holdUntil(identified.then((known) => session.adopt(known)));
      return;
    }
    // No greeting shows whether all that lies between takes overlapping commands, so two pings try it.
    pipeline.overlaps = true;
    const tried = pipeline.together(() => Promise.all([pipeline.confirm(PING), pipeline.confirm(PING)]));
    const adopted = session.adopt(server);
    session.holdUntil(adopted);
    const passed = await within(SWALLOWED_MS + slackMs, tried).catch(() => undefined);
    if (passed === undefined) throw new OverlapRefused();
    await adopted;
  };
  try {
    await untilAborted(signal, () => connection.destroy(), open);
    return connection;
  } catch (error) {
    if (!(error instanceof OverlapRefused)) throw error;
    habits.noOverlapUntilMs = performance.now() + NO_OVERLAP_MS;
    return await connect(settings, signal, context, habits);
  }
}

class OverlapRefused extends Error {}

/** Gives `undefined` if `work` takes too long. A reply that came while the event loop was blocked is in time. */
function within<T>(limitMs: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => setImmediate(resolve, undefined), limitMs);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
