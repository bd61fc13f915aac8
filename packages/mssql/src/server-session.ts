import { orStop } from './dialect.js';
import type { Ask } from './requests.js';

/** Where a connection's session can be found in the system views. */
export interface ServerSession {
  readonly id: number;
  /** `undefined` where the name may stand for several servers, or a proxy may move the session. */
  readonly server: unknown;
}

/** The one statement at connect. Its transaction shows whether the server reports transactions. */
export const INTRODUCTION = `select @@spid as id, @@servername as server; ${orStop('begin transaction')}rollback transaction`;

const ASK_ACTIVITY = `select @@spid as id, @@servername as server,
  (select count(*) from sys.dm_exec_sessions where session_id <> @@spid) as others,
  (select count(*) from sys.dm_exec_requests
    where session_id = @id and coalesce(wait_type, N'') <> N'ASYNC_NETWORK_IO') as working`;

/** Whether the server is working for `silent`. `ask` runs on another connection. */
export async function isRunning(silent: ServerSession | undefined, ask: Ask): Promise<boolean | undefined> {
  if (typeof silent?.server !== 'string') return undefined;
  const row = await ask(ASK_ACTIVITY, { id: silent.id });
  if (row?.server !== silent.server) return undefined;
  // An id is given out again only after its session has ended.
  if (row.id === silent.id) return false;
  if (Number(row.working) > 0) return true;
  // Without VIEW SERVER STATE a session sees only itself, so an absence proves nothing.
  return Number(row.others) > 0 ? false : undefined;
}
