import { Batcher } from './batch/batcher.js';
import { ReadCosts } from './batch/read-costs.js';
import { checkDriver } from './check-driver.js';
import type { Driver } from './driver.js';
import { Environment } from './environment.js';
import { ConnectionPool } from './pool/connection-pool.js';
import type { Entry } from './pool/entry.js';
import { resolveOptions } from './resolve-options.js';
import { CommitHandOver } from './session/commit-hand-over.js';
import { SessionContext } from './session/context.js';
import { PoolCalls } from './session/pool-calls.js';
import { PooledLease } from './session/pooled-lease.js';
import type { Lease, PoolOptions } from './session/queryable.js';
import { OWN_RULES } from './session/rules.js';
import { Session } from './session/session.js';
import { runSetUp } from './session/set-up.js';
import { systemClock } from './time/clock.js';

/** The layers of one pool, for the classes that users call. */
export interface Layers {
  readonly env: Environment;
  readonly connections: ConnectionPool<PooledLease>;
  readonly context: SessionContext;
  readonly calls: PoolCalls;
  /** The entry of a lease that has not ended. */
  entryOf(lease: Lease): Entry;
}

/** Stacks the layers. Each knows only those below it. */
export function assemble<C, H>(
  driver: Driver<C, H>,
  options: PoolOptions<H> | undefined,
  clock = systemClock,
  rules = OWN_RULES,
): Layers {
  checkDriver(driver);
  const env = new Environment(driver, resolveOptions(driver.name, options), clock);
  const connections: ConnectionPool<PooledLease> = new ConnectionPool(env, {
    attach: (entry) => new Session(context, entry, (session) => runSetUp(session, false)),
    setUp: (entry) => runSetUp(Session.of(entry), true),
    createLease: (entry) => new PooledLease(Session.of(entry)),
  });
  const { bag, connector, heartbeat, leaks, lender } = connections;
  const context = new SessionContext(env, rules, connections);
  const calls = new PoolCalls(context, lender, new CommitHandOver(context, heartbeat, connector));
  if (options?.leakThresholdMs !== undefined) leaks.thresholdSet();

  const batches = env.driver.queries?.batches;
  // Under 'always', users are promised a whole reset between any two callers.
  if (batches !== undefined && env.config.readBatching && env.config.sessionReset !== 'always') {
    const costs = new ReadCosts(env, bag, connector);
    const batcher = new Batcher(env, connections, batches, costs);
    calls.readTimer = costs;
    lender.serveTogether = (entry, now) => batcher.serve(entry, now);
  }
  return { env, connections, context, calls, entryOf };
}

function entryOf(lease: Lease): Entry {
  if (lease instanceof PooledLease) return PooledLease.sessionOf(lease).entry;
  throw new TypeError('This lease shares the connection of an ambient transaction.');
}
