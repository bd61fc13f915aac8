import type { Layers } from './assemble.js';
import { diagnose } from './pool/diagnosis.js';
import type { Entry } from './pool/entry.js';
import type { PoolStats } from './stats.js';
import { bounded } from './time/deadline.js';

export interface Health {
  status: 'ok' | 'unreachable' | 'saturated' | 'suspended' | 'closed';
  /** True for `'ok'` alone. */
  ok: boolean;
  durationMs: number;
  /** Why the database is unreachable, if that is known. */
  error?: unknown;
  stats: PoolStats;
}

/** Borrows a connection ahead of every caller, for work that leaves its session alone. */
export async function borrowAhead<T>(
  layers: Layers,
  signal: AbortSignal,
  work: (entry: Entry) => Promise<T>,
): Promise<T> {
  const lease = await layers.connections.lender.acquire({ signal, timeoutMs: Infinity }, undefined, {
    kind: 'urgent',
  });
  try {
    return await work(layers.entryOf(lease));
  } finally {
    lease.release();
  }
}

/** Borrows a connection and probes it. Never rejects, and counts no timeout. */
export async function checkHealth(layers: Layers, timeoutMs: number): Promise<Health> {
  const { connections, env } = layers;
  const { clock, driver } = env;
  const startedAt = clock.now();
  const report = (status: Health['status'], error?: unknown): Health => ({
    status,
    ok: status === 'ok',
    durationMs: clock.now() - startedAt,
    ...(error === undefined ? {} : { error }),
    stats: connections.stats(),
  });
  const stopped = () =>
    connections.lender.closing ? 'closed' : connections.gate.suspended ? 'suspended' : undefined;

  let probing = false as boolean;
  const isAlive = async (entry: Entry) => {
    probing = true;
    try {
      // The probe has its own deadline: a slow answer is no reason to lose the connection.
      await bounded(clock, env.config.validationTimeoutMs, 'the probe', (signal) =>
        driver.validate(entry.connection, signal),
      );
      entry.answered(clock.now());
      return true;
    } catch (error) {
      connections.faults.lost(entry, error);
      // A dead idle connection says little, but a new one that fails says it all.
      if (entry.bornAt >= startedAt) throw entry.failure;
      return (probing = false);
    }
  };
  try {
    await bounded(clock, timeoutMs, 'the health check', async (signal) => {
      while (!stopped() && !(await borrowAhead(layers, signal, isAlive)));
    });
    return report(stopped() ?? 'ok');
  } catch (error) {
    const { reason, cause } = diagnose(env, connections.symptoms());
    const status = stopped() ?? (probing || reason === 'unreachable' ? 'unreachable' : 'saturated');
    return report(status, status === 'unreachable' ? (cause ?? error) : undefined);
  }
}
