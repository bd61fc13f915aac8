import { setImmediate as nextTurn } from 'node:timers/promises';
import type { AcquireOptions, Lease, PoolError } from '@pool/core';
import { CYCLES, poolWithoutIo } from '../clients/no-io.js';
import { expectEqual, idFor } from '../dataset.js';
import { liveHeap } from '../measure/heap.js';
import type { Work } from '../measure/load.js';
import { CONNECTIONS, mapValues, OURS, type Contestant, type Round, type Scenario } from '../scenario.js';

const FEW = 10_000;
const MANY = 100_000;
/** As many waiters in all at either size, so that both pay for collecting them. */
const FEW_REPEATS = MANY / FEW;
const HEAP_CYCLES = 10_000_000;

interface Lender {
  acquire(options?: AcquireOptions): Promise<Pick<Lease, 'release'>>;
}

/** A control with no pool in it: what the runtime charges for keeping so many promises alive. */
function barePromises(): Lender {
  const waiting: ((lease: { release(): void }) => void)[] = [];
  let served = 0;
  let free = CONNECTIONS;
  const lease = {
    release() {
      if (served < waiting.length) waiting[served++]?.(lease);
      else if (free < CONNECTIONS && ++free === CONNECTIONS) served = waiting.length = 0;
    },
  };
  return {
    acquire() {
      if (free === 0) return new Promise((resolve) => waiting.push(resolve));
      free--;
      return Promise.resolve(lease);
    },
  };
}

/** Prepares, untimed, the timed step: `count` callers queue on an exhausted pool, and all are settled. */
type Fate = (pool: Lender, count: number, releaseAll: () => void) => () => Promise<unknown>;

const repeat = <T>(count: number, make: () => T) => Array.from({ length: count }, make);
const release = (lease: Pick<Lease, 'release'>) => lease.release();
const ABORTED = new Error('aborted');
const unexpectedLease = () => expectEqual('a lease', 'a rejection', 'outcome');
const expectAbort = (error: unknown) => expectEqual(error, ABORTED, 'error');
const expectTimeout = (error: unknown) =>
  expectEqual((error as PoolError).code, 'POOL_ACQUIRE_TIMEOUT', 'error');

const served: Fate = (pool, count, releaseAll) => () => {
  const waiters = repeat(count, () => pool.acquire().then(release));
  releaseAll();
  return Promise.all(waiters);
};

const aborted: Fate = (pool, count) => {
  const controllers = repeat(count, () => new AbortController());
  const calls = controllers.map(({ signal }) => ({ signal }));
  return () => {
    const waiters = calls.map((options) => pool.acquire(options).then(unexpectedLease, expectAbort));
    // Scattered, so that a search of the queue from either end would show.
    for (let n = 0; n < count; n++) controllers[idFor(n, count) - 1]?.abort(ABORTED);
    return Promise.all(waiters);
  };
};

const timedOut: Fate = (pool, count) => () =>
  Promise.all(repeat(count, () => pool.acquire().then(unexpectedLease, expectTimeout)));

function costPerWaiter(fate: Fate, open: () => Promise<Lender> | Lender = poolWithoutIo): Contestant {
  return async () => {
    const pool = await open();

    async function nanosecondsEach(count: number): Promise<number> {
      const held = await Promise.all(repeat(CONNECTIONS, () => pool.acquire({ timeoutMs: Infinity })));
      const step = fate(pool, count, () => held.forEach(release));
      await nextTurn();
      // The time that the event loop is busy, which leaves out the wait for a deadline.
      const before = performance.eventLoopUtilization();
      await step();
      const { active } = performance.eventLoopUtilization(before);
      held.forEach(release);
      return (active * 1e6) / count;
    }

    return async () => {
      let nsAt10k = 0;
      // Neither the last round's garbage nor the aftermath of collecting it is this round's cost.
      liveHeap();
      await nanosecondsEach(FEW);
      for (let run = 0; run < FEW_REPEATS; run++) nsAt10k += (await nanosecondsEach(FEW)) / FEW_REPEATS;
      const nsAt100k = await nanosecondsEach(MANY);
      return { nsAt10k, nsAt100k, growth: nsAt100k / nsAt10k };
    };
  };
}

function bytesPerWaiter(cycle: Work): Round {
  const waiters = new Array<PromiseLike<unknown>>(FEW);
  return async () => {
    const held = await Promise.all(repeat(CONNECTIONS, () => cycle.start(0)));
    waiters.fill(Promise.resolve());
    await nextTurn();
    const before = liveHeap();
    for (let n = 0; n < FEW; n++) waiters[n] = cycle.start(n);
    const bytes = liveHeap() - before;
    const done = waiters.map((waiter) => waiter.then((resource) => cycle.finish(resource, 0)));
    for (const resource of held) cycle.finish(resource, 0);
    await Promise.all(done);
    return { bytesPerWaiter: bytes / FEW };
  };
}

async function heapGrowth(): Promise<Round> {
  const pool = await poolWithoutIo();
  return async () => {
    let left = HEAP_CYCLES;
    const caller = async () => {
      while (left-- > 0) (await pool.acquire()).release();
    };
    const before = liveHeap();
    await Promise.all(repeat(100, caller));
    return { heapGrowthKb: (liveHeap() - before) / 1000 };
  };
}

const common = { group: 'waiters', fixedWork: true } as const;

function constantTime(name: string, outcome: string, contestants: Scenario['contestants']): Scenario {
  return {
    ...common,
    name: `waiters-${name}`,
    title: `Cost of a waiter that is queued and ${outcome}`,
    contestants,
    targets: [{ metric: 'growth', atMost: 2 }],
    roundsFactor: 0.6,
    warmUpRounds: 0,
  };
}

export const WAITERS: Scenario[] = [
  constantTime('queued', 'served', {
    [OURS]: costPerWaiter(served),
    'bare promises': costPerWaiter(served, barePromises),
  }),
  constantTime('aborted', 'aborted', { [OURS]: costPerWaiter(aborted) }),
  constantTime('timed-out', 'times out', {
    [OURS]: costPerWaiter(timedOut, () => poolWithoutIo({ acquireTimeoutMs: 20 })),
  }),
  {
    ...common,
    name: 'waiters-memory',
    title: 'Heap held by each of 10,000 waiters, with its promise',
    contestants: mapValues(CYCLES, (open) => async () => bytesPerWaiter(await open())),
    targets: [{ metric: 'bytesPerWaiter', atMost: 600 }],
    roundsFactor: 0.2,
  },
  {
    ...common,
    name: 'heap',
    title: 'Live heap over 10 million cycles, 100 callers',
    contestants: { [OURS]: heapGrowth },
    targets: [{ metric: 'heapGrowthKb', atMost: 200 }],
    roundsFactor: 0.2,
  },
];
