import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { serverKind } from './kinds.js';
import { mysqlFlavor } from './mysql.js';
import { SharedServers } from './shared-servers.js';

const ownServers = new SharedServers();

/**
 * The URL of a fresh database on the test run's server of that kind: the one in POSTGRES_URL, MYSQL_URL or
 * MARIADB_URL, else one that starts on first use. For 'mssql' it is MSSQL_URL as it is, else a new stand-in.
 * Other tests use the same server: one that halts or reconfigures it must start its own.
 */
export async function sharedDatabase(name: 'postgres' | 'mysql' | 'mssql'): Promise<string> {
  const kind = name === 'mysql' ? mysqlFlavor() : serverKind(name);
  const socketPath = process.env.POOL_TESTBED_SOCKET;
  if (!socketPath) return ownServers.database(kind);

  const request = get({ socketPath, path: `/${kind}`, agent: false });
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  const body = await text(response);
  if (response.statusCode !== 200) throw new Error(`No shared ${kind} database. ${body}`);
  return body;
}

/** Outside vitest, a script owns what `sharedDatabase` made for it, and ends by calling this. */
export function closeSharedDatabases(): Promise<void> {
  return ownServers.close();
}
