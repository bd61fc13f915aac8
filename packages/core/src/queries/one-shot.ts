import type { QueryResult } from '../driver.js';
import type { Engine } from '../engine.js';
import { PooledLease } from '../lending/pooled-lease.js';
import { onlyAffectsSession } from './classify.js';
import { limitsAfterWait } from './limits.js';
import type { Request } from './request.js';

const USE_INSTEAD =
  'Use pool.transaction() for a transaction, pool.use() for statements that share a session, ' +
  'or the onConnect option for a setting that every connection needs.';

/** `pool.query`: one statement, on a borrow of its own or in a batch. */
export async function queryOnce(engine: Engine, request: Request): Promise<QueryResult> {
  const { lender, pace, settings } = engine;
  const { statement, options } = request;
  if (engine.dropIn === undefined && onlyAffectsSession(statement)) {
    const message = `this statement only changes a session, and pool.query gives its session back at once. ${USE_INSTEAD}`;
    throw engine.error('POOL_SESSION_STATEMENT', message);
  }
  request.resetFollows =
    settings.sessionReset === 'always' || (settings.sessionReset === 'auto' && !statement.harmless);

  const lease = await lender.acquire(options, undefined, request);
  if (!(lease instanceof PooledLease)) return lease;
  const { session } = lease;
  try {
    const { askedAt, lentAt } = session.entry;
    const limits = limitsAfterWait(engine, options, askedAt);
    const start = statement.kind === 'read' ? pace.start(lentAt) : undefined;
    const result = await session.run(request, limits);
    if (start !== undefined) pace.ranAlone(statement, start);
    if (statement.kind === 'other' && session.state() === 'settling') await session.settled(limits);
    // With autocommit off even a read opens a transaction, but its rollback loses nothing.
    if (statement.kind === 'read' || !session.inTransaction()) return result;
    throw engine.error(
      'POOL_SESSION_STATEMENT',
      `this statement left a transaction open, which was rolled back. ${USE_INSTEAD}`,
    );
  } catch (error) {
    // After a driver's own timeout the statement still runs, though its caller has been told that it failed.
    session.mustFinish = false;
    throw error;
  } finally {
    lease.release();
  }
}
