import type { Driver } from './driver.js';
import { PoolError, type PoolErrorCode } from './errors.js';
import { Events, type PoolObserver } from './events.js';
import { Bag } from './lending/bag.js';
import type { Entry } from './lending/entry.js';
import { Lender } from './lending/lender.js';
import { SuspendSemaphore } from './lending/suspend-semaphore.js';
import type { Settings } from './options.js';
import type { Policy } from './policy.js';
import { Batcher } from './queries/batcher.js';
import { Pace } from './queries/pace.js';
import { Statements } from './queries/statements.js';
import { Survey } from './queries/survey.js';
import { Counters } from './stats.js';
import type { Clock } from './time/clock.js';
import { Checker } from './upkeep/checker.js';
import { Closer } from './upkeep/closer.js';
import { Connector } from './upkeep/connector.js';
import { Faults } from './upkeep/faults.js';
import { Housekeeper } from './upkeep/housekeeper.js';
import { LeakDetector } from './upkeep/leak-detector.js';
import { Pulse } from './upkeep/pulse.js';
import { Recycler } from './upkeep/recycler.js';
import { Shutdown } from './upkeep/shutdown.js';

/** The parts of one pool and the state that they share. Users never see it. */
export class Engine {
  readonly driver: Driver<unknown, unknown>;
  readonly clock: Clock;
  readonly policy: Policy;
  /** Every statement passes through the pool or the driver's handle. */
  readonly seesAllUse: boolean;
  /** `lease.connection` needs no handle and no cleaning. */
  readonly lendsBare: boolean;
  settings: Settings;
  closing = false;
  observer: PoolObserver | undefined = undefined;

  readonly counters = new Counters();
  readonly bag = new Bag();
  readonly events: Events;
  readonly gate: SuspendSemaphore;
  readonly lender: Lender;
  readonly connector = new Connector(this);
  readonly checker = new Checker(this);
  readonly recycler = new Recycler(this);
  readonly closer = new Closer(this);
  readonly faults = new Faults(this);
  readonly housekeeper = new Housekeeper(this);
  readonly leaks = new LeakDetector(this);
  readonly pulse = new Pulse(this);
  readonly shutdown = new Shutdown(this);
  readonly statements = new Statements(this);
  readonly survey = new Survey(this);
  readonly pace = new Pace(this);
  readonly batcher = new Batcher(this);

  constructor(driver: Driver<unknown, unknown>, settings: Settings, clock: Clock, policy: Policy) {
    this.driver = driver;
    this.settings = settings;
    this.clock = clock;
    this.policy = policy;
    this.seesAllUse = driver.expose !== undefined;
    this.lendsBare = !this.seesAllUse && driver.reset === undefined && driver.state === undefined;
    this.events = new Events(settings.name);
    this.gate = new SuspendSemaphore(this);
    this.lender = new Lender(this);
  }

  error(code: PoolErrorCode, message: string, cause?: unknown): PoolError {
    return new PoolError(code, message, { pool: this.settings.name, cause });
  }

  queryTimedOut(): PoolError {
    return this.error('POOL_QUERY_TIMEOUT', 'the call did not finish within its timeoutMs.');
  }

  connectionLost(entry: Entry): PoolError {
    return this.error(
      'POOL_CONNECTION_LOST',
      'the connection of this lease is gone. Acquire a new one.',
      entry.failure,
    );
  }

  leaseEnded(entry: Entry): PoolError {
    const how = entry.evictReason === 'reclaimed' ? 'was released, or taken back by close()' : 'was released';
    return this.error('POOL_LEASE_RELEASED', `this lease ${how}. Acquire a new one.`);
  }
}
