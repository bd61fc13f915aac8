import { setTimeout as sleep } from 'node:timers/promises';
import type { PoolStats } from '@pool/core';
import { quantile, type Figures } from '../metrics.js';
import type { Round } from '../scenario.js';

/** One operation, in two halves, so that the harness adds no promise of its own. `n` never repeats. */
export interface Work<T = unknown> {
  start(n: number): PromiseLike<T>;
  /** Releases what was acquired, or throws if the answer is wrong. */
  finish(answer: T, n: number): void;
  /** Leaves an operation out of the latencies. */
  untimed?(n: number): boolean;
  /** One operation in this many reads the clock. A prime falls in step with no pattern of the work. */
  sampleEvery?: number;
  stats?: () => PoolStats;
}

/** Callers that each start their next operation as soon as the last has finished. */
export function underLoad<T>(callers: number, work: Work<T>): Round {
  const { sampleEvery = 7 } = work;
  let issued = 0;
  let latencies: number[] = [];
  let untilSample = 1;
  let endsAt = 0;
  let running = false;

  // No timer ends the round: without I/O the event loop never turns.
  async function caller() {
    while (running) {
      const n = issued++;
      if (--untilSample > 0) {
        work.finish(await work.start(n), n);
        continue;
      }
      untilSample = sampleEvery;
      const askedAt = performance.now();
      const answer = await work.start(n);
      const answeredAt = performance.now();
      work.finish(answer, n);
      if (!work.untimed?.(n)) latencies.push(answeredAt - askedAt);
      if (answeredAt >= endsAt) running = false;
    }
  }

  return async (durationMs) => {
    const before = { issued, stats: work.stats?.(), cpu: process.cpuUsage() };
    const startedAt = performance.now();
    endsAt = startedAt + durationMs;
    latencies = [];
    running = true;
    await Promise.all(Array.from({ length: callers }, caller));
    const elapsedMs = performance.now() - startedAt;
    const { user, system } = process.cpuUsage(before.cpu);
    const operations = issued - before.issued;
    return {
      operations,
      perSecond: (operations / elapsedMs) * 1000,
      p50Ms: quantile(latencies, 0.5),
      p99Ms: quantile(latencies, 0.99),
      cpuUs: (user + system) / operations,
      rssMb: process.memoryUsage.rss() / 2 ** 20,
      ...poolActivity(before.stats, await statsAtRest(work), operations),
    };
  };
}

/** The last resets of a round end after their callers have been answered. */
async function statsAtRest({ stats }: Pick<Work, 'stats'>): Promise<PoolStats | undefined> {
  let now;
  while ((now = stats?.()) && now.idle < now.total) await sleep(1);
  return now;
}

function poolActivity(
  before: PoolStats | undefined,
  after: PoolStats | undefined,
  operations: number,
): Figures {
  if (!before || !after) return {};
  return {
    batchedPercent: ((after.batchedReads - before.batchedReads) / operations) * 100,
    resets: (after.resets - before.resets) / operations,
  };
}
