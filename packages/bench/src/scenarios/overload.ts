import { onPostgres } from '../clients/ours.js';
import { atFixedRate } from '../measure/arrivals.js';
import { underLoad } from '../measure/load.js';
import { CONNECTIONS, mapValues, onBothLinks, OURS, type Contestant, type Scenario } from '../scenario.js';

const STATEMENT_MS = 50;
const STATEMENT = `select pg_sleep(${STATEMENT_MS / 1000})`;
const LIMIT_MS = 500;
const CAPACITY_MS = 300;
/** Answers are counted only once the first callers have given up. */
const SETTLE_MS = 2 * LIMIT_MS;
const COUNTED_DURATIONS = 6;
const WITH_TIMEOUT = `${OURS} (timeoutMs)`;

type Caller = (url: string) => Promise<(limitMs: number) => Promise<unknown>>;

const CALLERS: Record<string, Caller> = {
  async [OURS](url) {
    const pool = await onPostgres(url);
    return (limitMs) => pool.query(STATEMENT, [], { signal: AbortSignal.timeout(limitMs) });
  },
  async [WITH_TIMEOUT](url) {
    const pool = await onPostgres(url);
    return (limitMs) => pool.query(STATEMENT, [], { timeoutMs: limitMs });
  },
  // Its limit covers the wait alone, so it may answer later than ours.
  async 'pg.Pool'(connectionString) {
    const { Pool } = await import('pg');
    const pool = new Pool({ connectionString, max: CONNECTIONS, connectionTimeoutMillis: LIMIT_MS });
    return () => pool.query(STATEMENT);
  },
};

function overloaded(load: number, open: Caller): Contestant {
  return async (url) => {
    const call = await open(url);
    const patiently = () => call(60_000);
    await Promise.all(Array.from({ length: CONNECTIONS }, patiently));
    const unqueued = underLoad(CONNECTIONS, { start: patiently, finish: () => undefined, sampleEvery: 1 });
    return async (durationMs) => {
      // With a caller for each connection, nobody waits: that is all that the pool can do.
      const { p50Ms = NaN } = await unqueued(CAPACITY_MS);
      const capacity = (CONNECTIONS * 1000) / p50Ms;
      const countedMs = durationMs * COUNTED_DURATIONS;
      const from = performance.now() + SETTLE_MS;
      let answers = 0;
      const count = () => {
        const at = performance.now() - from;
        if (at >= 0 && at < countedMs) answers++;
      };
      await atFixedRate(capacity * load, SETTLE_MS + countedMs, () =>
        call(LIMIT_MS).then(count, () => undefined),
      );
      const perSecond = (answers / countedMs) * 1000;
      return { perSecond, capacityPercent: (perSecond / capacity) * 100 };
    };
  };
}

export const OVERLOAD: Scenario[] = [2, 10].flatMap((load) =>
  onBothLinks({
    name: `overload-${load}x`,
    title: `${load} times as many ${STATEMENT_MS} ms statements as it can run, each with a ${LIMIT_MS} ms limit`,
    group: 'scale',
    server: 'postgres',
    contestants: mapValues(CALLERS, (open) => overloaded(load, open)),
    targets: [OURS, WITH_TIMEOUT].map((of) => ({ metric: 'capacityPercent', of, atLeast: 90 })),
    fixedWork: true,
    warmUpRounds: 0,
    roundsFactor: 0.2,
  }),
);
