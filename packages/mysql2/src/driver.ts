import type { Borrow, Driver } from '@pool/core';
import { configSource, type ConfigSource, type Target } from '@pool/core/adapter';
import type { Connection } from 'mysql2/promise';
import { batch } from './batch.js';
import { cancel, recordServer } from './cancel.js';
import { resolveConfig, type Mysql2Config } from './config.js';
import { dialect } from './dialect.js';
import { classify } from './errors.js';
import { callbackHandle } from './handle.js';
import type { Settings } from './internals.js';
import { PromiseHandle } from './promise-handle.js';
import { query } from './query.js';
import { recordOrigin, reset } from './reset.js';
import { Session } from './session.js';
import { survey } from './survey.js';

export type Mysql2Driver = Driver<Session, Connection>;

/** MySQL or MariaDB, from a URL, mysql2's connection options, or a function that gives either. */
export function mysql2Driver(target: Target<Mysql2Config>): Mysql2Driver {
  const source = configSource('mysql2', target, resolveConfig);
  return driverFor(source, (session, borrow) => new PromiseHandle(callbackHandle(session, borrow)));
}

export function driverFor<H>(
  source: ConfigSource<Settings>,
  expose: (session: Session, borrow: Borrow) => H,
): Driver<Session, H> {
  return {
    name: 'mysql2',
    refreshesCredentials: source.refreshes,
    dialect,
    classify,
    expose,
    connect: async (signal) =>
      Session.open(await source.get(), signal, async (session) => {
        await Promise.all([recordServer(session), recordOrigin(session)]);
        return session;
      }),
    validate: (session) => session.ping(),
    close: (session) => session.close(),
    destroy: (session) => session.destroy(),
    watch: (session, watcher) => session.watch(watcher),
    // A stream of the user's own making need not be a socket.
    unref: ({ wire }) => void (wire.stream as { unref?(): unknown }).unref?.(),
    query: (session, request) => query(session, request),
    batch,
    cancel: (session, signal) => cancel(session, source, signal),
    state: (session) => session.state(),
    settle: (session) => session.settle(),
    traffic: ({ wire }) => wire.stream.bytesRead + wire.stream.bytesWritten || 0,
    isDirty: ({ wire }) => wire.isDirty,
    markClean: ({ wire }) => wire.markClean(),
    survey,
    reset,
    async isReadOnly(session) {
      // Aurora marks a reader by the second.
      const [flags = []] = await session.run('select @@global.read_only, @@global.innodb_read_only');
      return flags.some((flag) => flag !== '0' && flag !== 'OFF');
    },
  };
}
