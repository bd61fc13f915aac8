import type { Borrow, Driver, PipeliningCapability, SessionCapability } from '@pool/core';
import { configSource, isPlainRead, type ConfigSource, type Target } from '@pool/core/adapter';
import type { Connection } from 'mysql2/promise';
import { accepts, runBatch } from './batch.js';
import { cancel, isRunning } from './cancel.js';
import { resolveConfig, type Mysql2Config } from './config.js';
import { connect } from './connect.js';
import type { MysqlConnection } from './connection.js';
import { dialect } from './dialect.js';
import { classify } from './errors.js';
import { Habits } from './habits.js';
import { callbackHandle } from './handle.js';
import type { Settings } from './internals.js';
import { PromiseHandle } from './promise-handle.js';
import { PING } from './protocol.js';
import { run } from './query.js';
import { replication } from './replication.js';
import { stream } from './stream.js';
import { literalsOf } from './variables.js';

export type Mysql2Driver = Driver<MysqlConnection, Connection>;

/** MySQL or MariaDB, from a URL, mysql2's connection options, or a function that gives either. */
export function mysql2Driver(target: Target<Mysql2Config>): Mysql2Driver {
  const source = configSource('mysql2', target, resolveConfig);
  const driver = driverFor(
    source,
    (connection, borrow) => new PromiseHandle(callbackHandle(connection, borrow)),
  );
  return { ...driver, queryMethods: ['query', 'execute'] };
}

const pipelining: PipeliningCapability<MysqlConnection> = {
  begin({ parts: { pipeline, queue } }, statements) {
    if (!pipeline.overlaps || queue.isBusy) return false;
    queue.begin(statements);
    return true;
  },
  commit(connection, request) {
    const { pipeline, queue, session } = connection.parts;
    const isPlain = pipeline.overlaps && queue.promisedTransaction === undefined && !session.isChanged;
    return isPlain && connection.status() === 'transaction' ? run(connection, request, 'commit') : undefined;
  },
  // A rollback does not undo a write to a table without transactions.
  mayFollowCommit: ({ statement }) => isPlainRead(statement),
};

const sessions: SessionCapability<MysqlConnection> = {
  keepsSetUp: true,
  afterSetUp: ({ parts }) => parts.session.endSetUp(),
  needsReset({ parts: { session } }, use) {
    // Behind a transaction pooler the only cure is a new connection, which a mere CALL is not worth.
    session.isChanged ||= use === 'changes' && !session.isShared;
    return session.cleansAlways || session.isChanged;
  },
  reset: ({ parts }) => parts.session.reset(),
  resetInBackground: ({ parts }) => parts.session.resetInBackground(),
  applySettings({ parts }, settings) {
    if (settings !== undefined) literalsOf(settings);
    parts.session.settings = settings;
    return undefined;
  },
  isShared: ({ parts }) => parts.session.isShared,
};

export function driverFor<H>(
  source: ConfigSource<Settings>,
  expose: (connection: MysqlConnection, borrow: Borrow) => H,
): Driver<MysqlConnection, H> {
  const habits = new Habits();
  return {
    name: 'mysql2',
    connect: async (signal, context) => connect(await source.get(), signal, context, habits),
    validate: ({ parts }) => parts.pipeline.confirm(PING),
    close: (connection) => connection.close(),
    expose,
    errors: { classify, refreshesCredentials: source.refreshes },
    link: {
      destroy: (connection) => connection.destroy(),
      watch: (connection, watcher) => connection.watch(watcher),
      // A stream of the user's own making need not be a socket.
      unref: ({ parts }) => void (parts.wire.stream as { unref?(): unknown }).unref?.(),
      traffic: ({ parts: { wire } }) => wire.stream.bytesRead + wire.stream.bytesWritten || 0,
      serverId: ({ server }) => server?.id,
      isRunning,
    },
    queries: {
      dialect,
      run: (connection, request) => run(connection, request),
      cancel: (connection, signal) => cancel(connection, source, signal),
      stream,
      batches: { accepts, run: runBatch },
      pipelining,
    },
    status: { read: (connection) => connection.status(), settle: (connection) => connection.settle() },
    session: sessions,
    replication,
  };
}
