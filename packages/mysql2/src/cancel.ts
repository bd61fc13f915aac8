import { connect } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { PoolError, type ConnectContext } from '@pool/core';
import { untilAborted, type ConfigSource } from '@pool/core/adapter';
import { MysqlConnection } from './connection.js';
import { errno, UNKNOWN_THREAD, unlessLost } from './errors.js';
import { Habits } from './habits.js';
import { copySettings, type Settings } from './internals.js';
import type { Row } from './pipeline.js';
import { identify } from './server.js';

const SIDE: ConnectContext = {
  poolName: 'pool cancel',
  pooler: 'auto',
  sessionReset: 'never',
  statementCache: false,
};
const USER_WAIT = /^User (sleep|lock)$/;
const ON_ITS_SOCKET = /^(Sending to client|Writing to net|Receiving from client|Reading from net)$/;

/** KILL QUERY, from a login of its own. A session that is idle by then ignores it. */
export async function cancel(
  connection: MysqlConnection,
  source: ConfigSource<Settings>,
  signal: AbortSignal,
): Promise<void> {
  const { server, settings: original } = connection;
  const { wire, pipeline } = connection.parts;
  if (server?.id === undefined) throw unreachable();
  const { id, identity } = server;
  const latest = await source.get();
  // A token from the time of the login may have expired.
  const sameLogin = (['host', 'port', 'socketPath', 'user'] as const).every(
    (key) => latest[key] === original[key],
  );
  const settings = copySettings(sameLogin ? latest : original, { database: undefined });
  const address = wire.stream.remoteAddress;
  if (address !== undefined)
    settings.stream ??= () => connect({ host: address, port: settings.port, noDelay: true });

  signal.throwIfAborted();
  const side = new MysqlConnection(settings, SIDE, new Habits());
  const kill = async () => {
    const reached = await identify(side.parts.pipeline, await side.logIn(), 'auto');
    if (reached.identity !== identity || reached.id === undefined) throw unreachable();
    const isWaiting =
      !server.isMariaDB && USER_WAIT.test((await activityOf(id, side).catch(unlessLost))?.[1] ?? '');
    // If the KILL hit a reset or a BEGIN, the statement behind that would run without it.
    while (pipeline.isRunningOurs) await setTimeout(5, undefined, { signal });
    connection.cancels++;
    if (isWaiting) connection.cutWaits++;
    await side.run(`kill query ${id}`).catch((error: unknown) => {
      if (errno(error) !== UNKNOWN_THREAD) throw error;
    });
    await side.close();
  };
  await untilAborted(signal, () => side.destroy(), kill);
}

export async function isRunning(
  silent: MysqlConnection,
  other: MysqlConnection,
): Promise<boolean | undefined> {
  const id = silent.server?.id;
  if (id === undefined) return undefined;
  const row = await activityOf(id, other);
  // Another server, or another login, would not show the session even if it were there.
  const canSee =
    other.server?.identity === silent.server?.identity && other.settings.user === silent.settings.user;
  if (!canSee || other.server?.id === undefined) return undefined;
  return row !== undefined && row[0] !== 'Sleep' && !ON_ITS_SOCKET.test(row[1] ?? '');
}

async function activityOf(id: number, asker: MysqlConnection): Promise<Row | undefined> {
  return (
    await asker.run(`select command, state from information_schema.processlist where id = ${id} limit 1`)
  )[0];
}

function unreachable(): Error {
  const message = 'mysql2: a cancel cannot be sure to reach the session that runs the statement.';
  return new PoolError('POOL_UNSUPPORTED', message);
}
