import type { Pooler } from '@pool/core';
import { unlessLost } from './errors.js';
import type { Greeting } from './internals.js';
import type { Pipeline } from './pipeline.js';

/** What is known of the other end of a connection. */
export interface Server {
  readonly isMariaDB: boolean;
  /** No proxy speaks for it. One that only passes bytes on does not count. */
  readonly isDirect: boolean;
  /** The connection's id, if the server has confirmed the one in the greeting. A proxy greets with its own. */
  readonly id: number | undefined;
  /** Tells this server from others at the same address. An id means nothing on those. */
  readonly identity: string | undefined;
  /** Whether it is of a kind that takes a command before it has answered the last. */
  readonly mayOverlap: boolean;
  readonly hasRoles: boolean;
  readonly readOnlyVariable: string;
  /** What follows FROM to give the session's user variables. On MySQL that takes a privilege. */
  readonly variablesTable: string;
}

export function isMariaDB({ serverVersion }: Greeting): boolean {
  return /mariadb/i.test(serverVersion);
}

export async function identify(pipeline: Pipeline, greeting: Greeting, pooler: Pooler): Promise<Server> {
  const mariadb = isMariaDB(greeting);
  const version = greeting.serverVersion.replace(/^5\.5\.5-/, '');
  const isRecent = Number.parseInt(version) >= (mariadb ? 10 : 8);
  const uuid = mariadb ? '' : ', @@server_uuid';
  const rows = await pipeline
    .ask(`select connection_id(), @@version, @@hostname, @@port, @@server_id${uuid} limit 1`)
    .catch(unlessLost);
  const [id, ownVersion, ...identity] = rows?.[0] ?? [];
  const isConfirmed = id === String(greeting.connectionId);
  const isDirect = pooler === 'none' || (pooler === 'auto' && isConfirmed && ownVersion === version);
  return {
    isMariaDB: mariadb,
    isDirect,
    id: isConfirmed ? greeting.connectionId : undefined,
    identity: rows && identity.join('/'),
    mayOverlap: isDirect && isRecent && !/tidb|vitess|oceanbase/i.test(version),
    hasRoles: isRecent,
    readOnlyVariable: mariadb ? 'tx_read_only' : 'transaction_read_only',
    variablesTable: mariadb
      ? 'information_schema.user_variables'
      : 'performance_schema.user_variables_by_thread where thread_id = ps_current_thread_id()',
  };
}
