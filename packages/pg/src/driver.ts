import type { Driver } from '@pool/core';
import { configSource, type ConfigSource, type Target } from '@pool/core/adapter';
import type { Client, ClientConfig } from 'pg';
import { cancel } from './cancel.js';
import { resolveConfig, type SessionConfig } from './config.js';
import { dialect } from './dialect.js';
import { classify } from './errors.js';
import { createHandle } from './handle.js';
import { batch, query } from './query.js';
import { reset } from './reset.js';
import { Session } from './session.js';
import { survey } from './survey.js';
import { Plans } from './wire/plans.js';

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
  source: ConfigSource<SessionConfig>,
  refreshesCredentials: boolean,
): Driver<Session, Client> {
  const plans = new Plans();
  return {
    name: 'pg',
    dialect,
    refreshesCredentials,
    classify,
    connect: async (signal) => Session.open(await source.get(), plans, signal),
    validate: (session) => session.ping(),
    close: (session) => session.client.end(),
    destroy: (session) => session.destroy(),
    watch: (session, watcher) => session.watch(watcher),
    unref: (session) => session.internals.unref(),
    expose: createHandle,
    query,
    batch,
    cancel,
    state: (session) => session.state(),
    settle: (session) => session.settle(),
    traffic: (session) => session.socket.bytesRead + session.socket.bytesWritten,
    isDirty: (session) => session.changed,
    markClean: (session) => session.markClean(),
    survey,
    reset,
    isReadOnly: async (session) => (await session.ask('show transaction_read_only')) === 'on',
  };
}
