import type { Driver } from '@pool/core';
import { configSource, ignore, untilAborted, type ConfigSource, type Target } from '@pool/core/adapter';
import type { Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import type { Client, ClientConfig } from 'pg';
import { cancel } from './cancel.js';
import { resolveConfig, type ConnectionConfig } from './config.js';
import { PgConnection } from './connection.js';
import { dialect } from './dialect.js';
import { classify } from './errors.js';
import { createHandle } from './handle.js';
import { logIn } from './login.js';
import { batches, pipelining, run } from './query.js';
import { replication } from './replication.js';
import { Server, unlessLost } from './server.js';
import { sessionCapability, SessionKeeper } from './session-keeper.js';
import { stream } from './stream.js';

export type PgDriver = Driver<object, Client>;

/** Takes a URL, pg's client config, or a function that returns either and runs before every connect. */
export function pgDriver(target: Target<ClientConfig>): PgDriver {
  const source = configSource('pgDriver', target, resolveConfig);
  return createDriver(
    source,
    source.refreshes || (typeof target === 'object' && typeof target.password === 'function'),
  );
}

export function createDriver(
  source: ConfigSource<ConnectionConfig>,
  refreshesCredentials: boolean,
): Driver<PgConnection, Client> {
  const server = new Server();
  const opened = new WeakMap<PgConnection, { keeper: SessionKeeper; config: ConnectionConfig }>();
  const recordOf = (connection: PgConnection) => {
    const record = opened.get(connection);
    if (record === undefined) throw new TypeError('The connection is not from this driver');
    return record;
  };

  return {
    name: 'pg',
    async connect(signal, context) {
      const config = await source.get();
      const startedAt = performance.now();
      let connection!: PgConnection;
      await logIn(config, signal, context, (client) => (connection = new PgConnection(client, server)));
      const learn = async () => {
        connection.loggedIn();
        const keeper = new SessionKeeper(connection, context);
        opened.set(connection, { keeper, config });
        await keeper.awaitProbe(startedAt);
      };
      await untilAborted(signal, () => connection.destroy(), learn);
      return connection;
    },
    // The empty query works even in a failed transaction, and a refusal is a sign of life too.
    validate: (connection) => connection.rows('').then(ignore, unlessLost),
    close: (connection) => connection.close(),
    expose: createHandle,
    errors: { classify, refreshesCredentials },
    link: {
      destroy: (connection) => connection.destroy(),
      watch: (connection, watcher) => connection.watch(watcher),
      unref: ({ socket }) => void (socket as Partial<Socket>).unref?.(),
      traffic: ({ socket }) => socket.bytesRead + socket.bytesWritten,
      serverId: ({ sender, key }) => (sender.isDirect ? key?.processID : undefined),
      isRunning,
    },
    queryMethods: ['query'],
    queries: {
      dialect,
      run,
      cancel: (connection, signal) => cancel(connection, recordOf(connection).config.stream, signal),
      stream,
      batches,
      pipelining,
    },
    status: { read: (connection) => connection.status(), settle: (connection) => connection.settle() },
    session: sessionCapability((connection) => recordOf(connection).keeper),
    replication,
  };
}

const ACTIVITY = `select state, wait_event from pg_catalog.pg_stat_activity where pid = $1`;

async function isRunning(silent: PgConnection, other: PgConnection): Promise<boolean | undefined> {
  const { serverStart } = silent.sender.backend;
  // A process id means nothing behind a pooler, or on another server of the same address.
  if (!serverStart || other.sender.backend.serverStart !== serverStart) return undefined;
  const row = await other.ask(ACTIVITY, [silent.key?.processID]);
  if (row === undefined) return false;
  const [state, waitsFor] = row;
  if (!state || state === 'disabled') return undefined;
  // An idle session waits for its client too.
  return waitsFor !== 'ClientRead' && waitsFor !== 'ClientWrite';
}
