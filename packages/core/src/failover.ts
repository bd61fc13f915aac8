import type { Driver, ErrorKind } from './driver.js';
import { describeError, ignore, PoolError } from './errors.js';
import { checkCallOptions } from './resolve-options.js';
import { systemClock, type Clock, type Timer } from './time/clock.js';

export interface FailoverOptions {
  /** The kind of server to accept. Default `'primary'`, or `'any'` for drivers that cannot tell. */
  role?: 'primary' | 'replica' | 'any';
}

/** A host that has not answered by now is not waited for before the next is tried too. */
const STAGGER_MS = 250;

/** The members whose first argument is a connection. */
const PER_CONNECTION = [
  'validate',
  'close',
  'destroy',
  'watch',
  'unref',
  'expose',
  'query',
  'batch',
  'cancel',
  'state',
  'settle',
  'traffic',
  'isDirty',
  'markClean',
  'survey',
  'reset',
  'isReadOnly',
] as const satisfies (keyof Driver<unknown>)[];

/** One driver for several hosts. Each connect takes the first that answers in the right role, last good one first. */
export function failover<C extends object, H>(
  drivers: readonly Driver<C, H>[],
  options: FailoverOptions = {},
): Driver<C, H> {
  return failoverOn(systemClock, drivers, options);
}

export function failoverOn<C extends object, H>(
  clock: Clock,
  drivers: readonly Driver<C, H>[],
  options: FailoverOptions,
): Driver<C, H> {
  const given = Array.isArray(drivers) ? (drivers as (Driver<C, H> | undefined)[]) : [];
  const [first] = given;
  if (!first || given.some((driver) => typeof driver?.connect !== 'function' || driver.name !== first.name)) {
    throw new PoolError('POOL_INVALID_OPTION', 'failover takes an array of drivers, all from one adapter.');
  }
  const { role = first.isReadOnly ? 'primary' : 'any' } = checkCallOptions('failover', options);
  if (role !== 'any' && first.isReadOnly === undefined) {
    throw new PoolError('POOL_UNSUPPORTED', `the ${first.name} driver cannot tell a primary from a replica.`);
  }
  const owners = new WeakMap<C, Driver<C, H>>();
  let preferred = first;

  const connect = async (signal: AbortSignal): Promise<C> => {
    const { driver, connection } = await firstToConnect(clock, drivers, preferred, role, signal);
    preferred = driver;
    owners.set(connection, driver);
    return connection;
  };

  /** Waiting can help as long as one host may still come back. */
  const classify = (error: unknown): ErrorKind | undefined => {
    if (!(error instanceof AggregateError)) return first.classify?.(error);
    const kinds = error.errors.map(classify);
    if (!kinds.every((kind) => kind === 'credentials' || kind === 'misconfigured')) return undefined;
    return kinds.includes('credentials') ? 'credentials' : 'misconfigured';
  };

  const joined: Record<string, unknown> = {
    name: first.name,
    dialect: first.dialect,
    refreshesCredentials: drivers.some((driver) => driver.refreshesCredentials),
    connect,
    classify: first.classify && classify,
  };
  for (const member of PER_CONNECTION.filter((name) => first[name] !== undefined)) {
    joined[member] = (connection: C, ...rest: unknown[]) => {
      const owner = (owners.get(connection) ?? first) as unknown as Record<
        string,
        (...args: unknown[]) => unknown
      >;
      return owner[member]?.(connection, ...rest);
    };
  }
  return joined as unknown as Driver<C, H>;
}

function firstToConnect<C, H>(
  clock: Clock,
  drivers: readonly Driver<C, H>[],
  preferred: Driver<C, H>,
  role: FailoverOptions['role'],
  signal: AbortSignal,
): Promise<{ driver: Driver<C, H>; connection: C }> {
  return new Promise((resolve, reject) => {
    const untried = [...new Set([preferred, ...drivers])];
    const hosts = untried.length;
    const running = new Set<AbortController>();
    const failures = new Map<Driver<C, H>, unknown>();
    let stagger: Timer | undefined;
    const stop = () => {
      untried.length = 0;
      stagger?.cancel();
      for (const controller of running) controller.abort(signal.reason);
    };
    const tryNext = () => {
      const driver = untried.shift();
      if (driver === undefined) return;
      const controller = new AbortController();
      running.add(controller);
      stagger?.cancel();
      stagger = clock.after(STAGGER_MS, tryNext);
      connectInRole(driver, role, controller.signal).then(
        (connection) => {
          if (controller.signal.aborted) return drop(driver, connection);
          running.delete(controller);
          stop();
          resolve({ driver, connection });
        },
        (error: unknown) => {
          if (failures.set(driver, error).size === hosts)
            reject(allFailed(drivers.map((host) => failures.get(host))));
          else tryNext();
        },
      );
    };
    signal.addEventListener('abort', () => {
      stop();
      reject(signal.reason as unknown);
    });
    tryNext();
  });
}

function allFailed(errors: unknown[]): AggregateError {
  const details = errors.map((error, at) => `host ${at + 1}: ${describeError(error)}`);
  return new AggregateError(errors, `no host accepted the connection (${details.join('; ')})`);
}

async function connectInRole<C, H>(
  driver: Driver<C, H>,
  role: FailoverOptions['role'],
  signal: AbortSignal,
): Promise<C> {
  const connection = await driver.connect(signal);
  if (role === 'any') return connection;
  let dropped = false;
  const abandon = () => {
    if (!dropped) drop(driver, connection);
    dropped = true;
  };
  signal.addEventListener('abort', abandon);
  try {
    signal.throwIfAborted();
    const readOnly = await driver.isReadOnly?.(connection, signal);
    signal.throwIfAborted();
    if (readOnly === (role === 'replica')) return connection;
    throw new Error(`the server is ${readOnly ? 'read-only' : 'writable'}, and the role "${role}" is wanted`);
  } catch (error) {
    abandon();
    throw error;
  } finally {
    signal.removeEventListener('abort', abandon);
  }
}

function drop<C, H>(driver: Driver<C, H>, connection: C): void {
  if (driver.destroy === undefined) driver.close(connection).catch(ignore);
  else driver.destroy(connection);
}
