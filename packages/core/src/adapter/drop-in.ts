import type { Driver } from '../driver.js';
import type { PoolOptions } from '../options.js';
import { STOCK_HABITS } from '../policy.js';
import { createEngine, Pool } from '../pool.js';
import { queryOnce } from '../queries/one-shot.js';
import { Request } from '../queries/request.js';
import { systemClock } from '../time/clock.js';

const STANDSTILL_MS = 30_000;

export interface DropInOptions<H> {
  /** The stock pool's options in our terms. Without `acquireTimeoutMs`, only a standstill times out. */
  readonly mapped: PoolOptions<H>;
  /** What the user gave in our own terms. It wins. */
  readonly own: PoolOptions<H> | undefined;
  /** How users of this stock pool set up a connection, as a warning should name it. */
  readonly setUpHook: string;
  /** How they keep one connection for several statements, as an error should name it. */
  readonly borrowMethod: string;
}

export interface DropIn<H> {
  readonly pool: Pool<H>;
  /** Like `pool.query`, batching included, but `native` reaches the driver, whose own result comes back. */
  query(text: string, values: readonly unknown[] | undefined, native: object): Promise<unknown>;
}

/** The engine under a `/compat` facade, with a stock pool's habits where programs rely on them. */
export function createDropIn<C, H>(
  driver: Driver<C, H>,
  { mapped, own = {}, setUpHook, borrowMethod }: DropInOptions<H>,
): DropIn<H> {
  const given = Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined));
  const options: PoolOptions<H> = { ...mapped, ...given };
  const timed = options.acquireTimeoutMs !== undefined;
  options.acquireTimeoutMs ??= Infinity;
  if (mapped.onConnect !== undefined && own.onConnect !== undefined) {
    options.onConnect = async (session, info) => {
      await mapped.onConnect?.(session, info);
      await own.onConnect?.(session, info);
    };
  }
  const engine = createEngine(driver, options, systemClock, {
    ...STOCK_HABITS,
    failFast: own.acquireTimeoutMs === undefined,
    fillsMinIdle: own.minIdle !== undefined,
    standstillMs: timed ? Infinity : STANDSTILL_MS,
    sessionAdvice: `Use ${borrowMethod}.`,
    setUpHook,
  });
  return {
    pool: new Pool(engine, options),
    query: (text, values, native) => queryOnce(engine, new Request(engine, text, values?.slice(), native)),
  };
}
