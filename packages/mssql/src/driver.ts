import { PoolError, type Driver, type SessionCapability } from '@pool/core';
import { configSource, type ConfigSource, type Target } from '@pool/core/adapter';
import type mssql from 'mssql';
import { resolveConfig } from './config.js';
import type { MssqlTarget } from './config-types.js';
import { connector } from './connect.js';
import type { Connection } from './connection.js';
import { BEGINS, dialect } from './dialect.js';
import { classify } from './errors.js';
import { LeasedConnection, type MssqlConnection } from './handle.js';
import { runQuery } from './query.js';
import { isRunning } from './server-session.js';
import { checkSettings } from './session-context.js';
import { streamQuery } from './stream.js';
import { Turn } from './turn.js';

export type MssqlDriver = Driver<object, MssqlConnection>;

const ASK_UPDATEABILITY = "select cast(databasepropertyex(db_name(), 'Updateability') as nvarchar(128)) as n";

/** Takes a URL, an ADO connection string, mssql's config object, or a function that returns one of them. */
export function mssqlDriver(target: Target<MssqlTarget>): MssqlDriver {
  let warned = false;
  return driverFor(
    configSource('mssql', target, (given) => {
      const config = resolveConfig(given);
      if (!warned && Object.keys(config.pool ?? {}).length > 0) {
        warned = true;
        process.emitWarning(
          'mssql: the pool settings in this config have no effect. Pass max and minIdle to createPool.',
          { type: 'PoolWarning', code: 'POOL_OPTION_IGNORED' },
        );
      }
      // mssql's default of 15 s would cut short a call's own timeoutMs.
      return { ...config, requestTimeout: config.requestTimeout ?? config.timeout ?? 0 };
    }),
  );
}

const session: SessionCapability<Connection> = {
  async reset(connection) {
    if (!connection.session.canReset) return 'replace';
    await connection.inTurn(new Turn(), () => connection.session.reset());
    return undefined;
  },
  afterSetUp: (connection) => connection.inTurn(new Turn(), () => connection.session.finishSetUp()),
  needsReset: (connection, use) => connection.session.needsReset(use),
  resetInBackground: (connection) => connection.resetInBackground(),
  applySettings(connection, settings) {
    if (settings !== undefined && connection.isShared) {
      throw new PoolError(
        'POOL_UNSUPPORTED',
        'mssql: settings are session context, which outlasts a transaction, so a transaction pooler would ' +
          'show them to other clients. Pass the values as parameters.',
      );
    }
    connection.settings = checkSettings(settings);
    return undefined;
  },
  isShared: (connection) => connection.isShared,
};

export function driverFor(source: ConfigSource<mssql.config>): Driver<Connection, MssqlConnection> {
  return {
    name: 'mssql',
    connect: connector(source),
    async validate(connection) {
      await connection.ask('select 1');
    },
    close: (connection) => connection.close(),
    // It inherits the rest of ConnectionPool, whose counters stay at zero.
    expose: (connection, borrow) => new LeasedConnection(connection, borrow) as unknown as MssqlConnection,
    errors: { classify, refreshesCredentials: source.refreshes },
    link: {
      destroy: (connection) => connection.destroy(),
      watch(connection, watcher) {
        connection.watcher = watcher;
      },
      unref: (connection) => void connection.link().socket.unref(),
      traffic: (connection) => connection.traffic,
      serverId: (connection) => connection.serverSession?.id,
      isRunning: (silent, other) =>
        isRunning(silent.serverSession, (text, values) => other.ask(text, values)),
    },
    queries: {
      dialect,
      run: runQuery,
      stream: streamQuery,
      cancel(connection) {
        connection.cancel();
        return Promise.resolve();
      },
      pipelining: {
        begin(connection, [text = '']) {
          const begin = BEGINS.get(text);
          if (begin !== undefined) connection.preamble.begin(begin);
          return begin !== undefined;
        },
      },
    },
    status: { read: (connection) => connection.status, settle: (connection) => connection.settle() },
    session,
    replication: {
      isReadOnly: async (connection) => (await connection.ask(ASK_UPDATEABILITY))?.n === 'READ_ONLY',
    },
  };
}
