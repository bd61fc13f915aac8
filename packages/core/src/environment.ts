import type { Driver } from './driver.js';
import { PoolError, type PoolErrorCode } from './errors.js';
import { Events, type PoolObserver } from './events.js';
import type { Config } from './options.js';
import { Counters } from './stats.js';
import type { Clock } from './time/clock.js';

/** What every layer of one pool reads and reports to. It leads to none of the pool's parts. */
export class Environment {
  readonly driver: Driver<unknown, unknown>;
  readonly clock: Clock;
  readonly events: Events;
  readonly counters = new Counters();
  /** Replaced as a whole by `configure()`. */
  config: Config;
  observer: PoolObserver | undefined = undefined;

  constructor(driver: Driver<unknown, unknown>, config: Config, clock: Clock) {
    this.driver = driver;
    this.config = config;
    this.clock = clock;
    this.events = new Events(config.name);
  }

  error(code: PoolErrorCode, message: string, cause?: unknown): PoolError {
    return new PoolError(code, message, { pool: this.config.name, cause });
  }

  /** Counts a call that ran out of time, and builds its error. */
  queryTimedOut(option: 'its timeoutMs' | 'queryTimeoutMs' = 'its timeoutMs'): PoolError {
    this.counters.queryTimeouts++;
    return this.error('POOL_QUERY_TIMEOUT', `the call did not finish within ${option}.`);
  }

  /** The error for a feature that needs a member which the driver lacks. */
  unsupported(member: string, advice = ''): PoolError {
    return this.error(
      'POOL_UNSUPPORTED',
      `the ${this.driver.name} driver has no ${member}. ${advice}`.trim(),
    );
  }
}
