import type { QueryResult } from '../driver.js';
import type { Engine } from '../engine.js';
import { PooledLease } from '../lending/pooled-lease.js';
import { onlyAffectsSession } from './classify.js';
import { limitsAfterWait } from './limits.js';
import type { Request } from './request.js';

/** `pool.query`: one statement, on a borrow of its own or in a batch. */
export async function queryOnce(engine: Engine, request: Request): Promise<QueryResult> {
  const { lender, pace, policy, settings } = engine;
  const { statement, options } = request;
  if (policy.refusesSessionStatements && onlyAffectsSession(statement)) {
    const message = `this statement only changes a session, and pool.query gives its session back at once. ${policy.sessionAdvice}`;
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
    const refusal = session.leftOpen();
    if (refusal !== undefined) throw refusal;
    return result;
  } catch (error) {
    // After a driver's own timeout the statement still runs, though its caller has been told that it failed.
    session.mustFinish = false;
    throw error;
  } finally {
    lease.release();
  }
}
