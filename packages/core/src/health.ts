import type { Engine } from './engine.js';
import { diagnose } from './lending/diagnosis.js';
import { readStats, type PoolStats } from './stats.js';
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

/** Borrows a connection and probes it. Never rejects, and counts no timeout. */
export async function checkHealth(engine: Engine, timeoutMs: number): Promise<Health> {
  const { clock, driver, faults, lender } = engine;
  const startedAt = clock.now();
  const report = (status: Health['status'], error?: unknown): Health => ({
    status,
    ok: status === 'ok',
    durationMs: clock.now() - startedAt,
    ...(error === undefined ? {} : { error }),
    stats: readStats(engine),
  });
  const stopped = () => (engine.closing ? 'closed' : engine.gate.suspended ? 'suspended' : undefined);

  const probe = { started: false };
  const borrowAndProbe = async (signal: AbortSignal) => {
    while (!stopped()) {
      const lease = await lender.acquire({ signal, timeoutMs: Infinity });
      const { entry } = lease.session;
      probe.started = true;
      // The probe has its own deadline: a slow answer is no reason to lose the connection.
      const alive = await bounded(clock, engine.settings.validationTimeoutMs, 'the probe', (probeSignal) =>
        driver.validate(entry.connection, probeSignal),
      ).then(
        () => true,
        (error: unknown) => faults.lost(entry, error),
      );
      if (alive) entry.aliveAt = clock.now();
      lease.release();
      if (alive) return;
      // A dead idle connection says little, but a new one that fails says it all.
      if (entry.bornAt >= startedAt) throw entry.failure;
      probe.started = false;
    }
  };
  try {
    await bounded(clock, timeoutMs, 'the health check', borrowAndProbe);
    return report(stopped() ?? 'ok');
  } catch (error) {
    const { reason, cause } = diagnose(engine);
    const unreachable = probe.started || reason === 'unreachable';
    const status = stopped() ?? (unreachable ? 'unreachable' : 'saturated');
    return report(status, status === 'unreachable' ? (cause ?? error) : undefined);
  }
}
