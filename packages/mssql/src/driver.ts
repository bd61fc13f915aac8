import type { Driver } from '@pool/core';
import { configSource, type ConfigSource, type Target } from '@pool/core/adapter';
import type mssql from 'mssql';
import { resolveConfig, type MssqlTarget } from './config.js';
import { dialect } from './dialect.js';
import { classify } from './errors.js';
import { LeasedConnection, type MssqlConnection } from './handle.js';
import { runQuery } from './query.js';
import { MssqlSession } from './session.js';

export type MssqlDriver = Driver<object, MssqlConnection>;

const ASK_UPDATEABILITY = "select cast(databasepropertyex(db_name(), 'Updateability') as nvarchar(128))";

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

export function driverFor(source: ConfigSource<mssql.config>): Driver<MssqlSession, MssqlConnection> {
  return {
    name: 'mssql',
    dialect,
    refreshesCredentials: source.refreshes,
    connect: async (signal) => MssqlSession.open(await source.get(), signal),
    async validate(session) {
      await session.ask('select 1');
    },
    close: (session) => session.close(),
    destroy: (session) => session.destroy(),
    watch(session, watcher) {
      session.watcher = watcher;
    },
    unref: (session) => void session.link().socket.unref(),
    classify,
    // It inherits the rest of ConnectionPool, whose counters stay at zero.
    expose: (session, borrow) => new LeasedConnection(session, borrow) as unknown as MssqlConnection,
    query: runQuery,
    cancel(session) {
      session.cancel();
      return Promise.resolve();
    },
    state: (session) => session.state,
    settle: (session) => session.settle(),
    traffic: (session) => session.traffic,
    isDirty: (session) => session.changed,
    markClean(session) {
      session.changed = false;
    },
    reset: (session) => session.reset(),
    isReadOnly: async (session) => (await session.ask(ASK_UPDATEABILITY)) === 'READ_ONLY',
  };
}
