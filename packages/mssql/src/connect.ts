import type { ConnectContext } from '@pool/core';
import { untilAborted, type ConfigSource } from '@pool/core/adapter';
import type mssql from 'mssql';
import { Connection } from './connection.js';
import { CANNOT_OPEN_DATABASE, classify, markTransient } from './errors.js';
import { checkRequests } from './internals.js';
import { openLink } from './open.js';
import { INTRODUCTION } from './server-session.js';

const RDS_PROXY = /\.proxy-[^.]+\..*\brds\.amazonaws\.com/i;

/** Gives a driver's `connect`, which remembers the database that it has last reached. */
export function connector(source: ConfigSource<mssql.config>) {
  let checked: Promise<void> | undefined;
  let reached: string | undefined;
  return async (signal: AbortSignal, { poolName, pooler }: ConnectContext): Promise<Connection> => {
    await (checked ??= checkRequests());
    const config = await source.get();
    const database = JSON.stringify([config.server, config.options?.database ?? config.database]);
    const options = { ...config.options, appName: config.options?.appName ?? poolName };
    const link = await openLink({ ...config, options }, signal).catch((error: unknown) => {
      // A database that was there is failing over. One that never was is a mistake in the config.
      if (reached === database && Reflect.get(Object(error) as object, 'number') === CANNOT_OPEN_DATABASE)
        markTransient(error as Error);
      throw error;
    });
    reached = database;

    const connection = new Connection(link, config, pooler === 'transaction');
    const proxied = pooler === 'auto' ? RDS_PROXY.test(config.server) : pooler !== 'none';
    // The replicas of an Azure database all have its name.
    const findable = !proxied && options.readOnlyIntent !== true;
    await untilAborted(
      signal,
      () => connection.destroy(),
      () => introduce(connection, findable),
    );
    return connection;
  };
}

/** Without the answer, the session has no id and its transactions are counted. */
async function introduce(connection: Connection, findable: boolean): Promise<void> {
  const { transaction } = connection;
  try {
    const row = await connection.ask(INTRODUCTION);
    connection.serverSession = { id: Number(row?.id), server: findable ? row?.server : undefined };
    transaction.reported = transaction.rollbacks > 0 && connection.link().inTransaction === false;
  } catch (error) {
    if (connection.isClosed || classify(error) === 'lost') throw error;
  }
}
