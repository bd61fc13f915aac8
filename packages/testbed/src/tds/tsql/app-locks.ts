import { SqlError, unsupported } from '../errors.js';
import type { Session } from '../session.js';

export const lockResource = (session: Session, name: string): string => `${session.database.id}:${name}`;

/** Another session whose application lock stands in the way. */
export function lockHolder(session: Session, resource: string, mode: string): Session | undefined {
  if (mode !== 'shared' && mode !== 'exclusive') throw unsupported(`the lock mode '${mode}'`);
  return [...session.instance.sessions.values()].find(
    (other) =>
      other !== session &&
      other.appLocks.some(
        (lock) => lock.resource === resource && (mode === 'exclusive' || lock.mode === 'exclusive'),
      ),
  );
}

/** Resolves to the status of sp_getapplock: 0 granted, 1 granted after a wait, -1 timed out, -999 misused. */
export async function getAppLock(
  session: Session,
  name: string,
  mode: string,
  owner: string,
  timeoutMs: number,
): Promise<number> {
  if (owner !== 'session' && (owner !== 'transaction' || session.transactionCount === 0)) return -999;
  const resource = lockResource(session, name);
  const deadline = timeoutMs < 0 ? Infinity : performance.now() + timeoutMs;
  for (let status = 0; ; status = 1) {
    const holder = lockHolder(session, resource, mode);
    if (!holder) {
      session.appLocks.push({ resource, mode, owner });
      return status;
    }
    if (!(await session.waitFor(holder, deadline))) return -1;
  }
}

export function releaseAppLock(session: Session, name: string, owner: string): number {
  const at = session.appLocks.findIndex(
    (lock) => lock.resource === lockResource(session, name) && lock.owner === owner,
  );
  if (at < 0)
    throw new SqlError(
      1223,
      `Cannot release the application lock '${name}' because it is not currently held.`,
    );
  session.appLocks.splice(at, 1);
  session.wakeWaiters();
  return 0;
}
