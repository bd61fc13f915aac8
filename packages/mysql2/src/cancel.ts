import { connect } from 'node:net';
import { PoolError } from '@pool/core';
import type { ConfigSource } from '@pool/core/adapter';
import { errno, UNKNOWN_THREAD } from './errors.js';
import { copySettings, type Settings } from './internals.js';
import { Session } from './session.js';

const READ_IDENTITY = 'select @@hostname, @@port, @@server_id /*!80000 , @@server_uuid */';

const servers = new WeakMap<Session, { address: string | undefined; identity: string }>();

/** A thread id means something only on its own server, and a name may lead to several. */
export async function recordServer(session: Session): Promise<void> {
  const address = session.wire.stream.remoteAddress;
  // Without an identity there is no cancel, and the pool closes the connection instead.
  const identity = await identify(session).catch(() => undefined);
  if (identity !== undefined) servers.set(session, { address, identity });
}

/** KILL QUERY, from a login of its own. A session that is idle by then ignores it. */
export async function cancel(
  session: Session,
  source: ConfigSource<Settings>,
  signal: AbortSignal,
): Promise<void> {
  const server = servers.get(session);
  const unreachable = () =>
    new PoolError(
      'POOL_UNSUPPORTED',
      'mysql2: a cancel cannot be sure to reach the server that runs the statement.',
    );
  if (server === undefined) throw unreachable();
  const original = session.settings;
  const latest = await source.get();
  // A token from the time of the login may have expired.
  const sameLogin = (['host', 'port', 'socketPath', 'user'] as const).every(
    (key) => latest[key] === original[key],
  );
  const settings = copySettings(sameLogin ? latest : original, { database: undefined });
  const { address } = server;
  if (address !== undefined)
    settings.stream ??= () => connect({ host: address, port: settings.port, noDelay: true });

  await Session.open(settings, signal, async (side) => {
    if ((await identify(side)) !== server.identity) throw unreachable();
    await side.run(`kill query ${session.wire.threadId}`).catch((error: unknown) => {
      if (errno(error) !== UNKNOWN_THREAD) throw error;
    });
    await side.close();
  });
}

async function identify(session: Session): Promise<string> {
  return JSON.stringify(await session.run(READ_IDENTITY));
}
