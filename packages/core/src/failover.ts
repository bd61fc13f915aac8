import type { ConnectContext, ConnectionWatcher, Driver, ErrorKind } from './driver.js';
import { describeError, ignore, isUnreachable, PoolError } from './errors.js';
import { checkCallOptions } from './resolve-options.js';
import { systemClock, type Clock, type Timer } from './time/clock.js';
import { detached } from './time/context.js';
import { bounded, sleep } from './time/deadline.js';

export interface FailoverOptions {
  /** The kind of server to accept. Default `'primary'`, or `'any'` for drivers that cannot tell. */
  role?: 'primary' | 'replica' | 'any';
}

/** A host that has not answered by now is not waited for before the next is tried too. */
const STAGGER_MS = 250;

/** How often to look whether a host that was passed over is back. */
const RETURN_AFTER_MS = 5000;

/** For a question to a host that a connect has just passed over. The pool waits a little longer for the answer. */
const QUESTION_MS = 4000;

/**
 * One driver for several hosts. Each connect takes the first that answers in the right role, last good one
 * first. Unless the role is `'primary'`, connections go back to an earlier host of the list once that recovers.
 */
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
  const { role = first.replication ? 'primary' : 'any' } = checkCallOptions('failover', options);
  if (role !== 'any' && first.replication === undefined) {
    throw new PoolError('POOL_UNSUPPORTED', `the ${first.name} driver cannot tell a primary from a replica.`);
  }
  const owners = new WeakMap<object, Driver<C, H>>();
  const watchers = new Map<C, ConnectionWatcher>();
  let preferred = first;
  let isLookingBack = false;
  const contexts = new WeakMap<C, ConnectContext>();
  /** For each connection that was opened for a question, the hosts that were then found to be out of reach. */
  const outOfReach = new WeakMap<C, Driver<C, H>[]>();

  const connect = async (signal: AbortSignal, context: ConnectContext): Promise<C> => {
    const { driver, connection } = await firstToConnect(clock, [preferred, ...drivers], drivers, {
      role,
      signal,
      context,
    });
    preferred = driver;
    owners.set(connection, driver);
    contexts.set(connection, context);
    if (role !== 'primary' && !isLookingBack && driver !== first) void detached(() => lookBack(context));
    return connection;
  };

  /** Runs for as long as a connection leads to a later host. */
  const lookBack = async (context: ConnectContext): Promise<void> => {
    isLookingBack = true;
    do {
      await sleep(clock, RETURN_AFTER_MS);
      const earlier = drivers.slice(0, drivers.indexOf(preferred));
      if (earlier.length === 0 || watchers.size === 0) break;
      const found = await bounded(clock, RETURN_AFTER_MS, 'the connect', (signal) =>
        firstToConnect(clock, earlier, earlier, { role, signal, context }),
      ).catch(ignore);
      if (found === undefined) continue;
      found.driver.close(found.connection).catch(() => drop(found.driver, found.connection));
      preferred = found.driver;
      for (const [connection, watcher] of watchers)
        if (owners.get(connection) !== preferred) watcher.retire();
    } while (preferred !== first);
    isLookingBack = false;
  };

  /** Only a connection's own host knows what runs on it, and `other` may lead to the host that took over. */
  const isRunning = async (silent: C, other: C): Promise<boolean | undefined> => {
    const host = owners.get(silent) ?? first;
    const context = contexts.get(silent);
    if (host === owners.get(other) || context === undefined)
      return await host.link?.isRunning?.(silent, other);
    const gone = outOfReach.get(other) ?? [];
    if (gone.includes(host)) return false;
    let own: C;
    try {
      ({ connection: own } = await bounded(clock, QUESTION_MS, 'the connect', (signal) =>
        firstToConnect(clock, [host], [host], { role: 'any', signal, context }),
      ));
    } catch (error) {
      if (!isUnreachable(error)) return undefined;
      outOfReach.set(other, [...gone, host]);
      return false;
    }
    try {
      return await bounded(clock, QUESTION_MS, 'the question', async () =>
        host.link?.isRunning?.(silent, own),
      );
    } finally {
      drop(host, own);
    }
  };

  /** Waiting can help as long as one host may still come back. */
  const classify = (error: unknown): ErrorKind | undefined => {
    if (!(error instanceof AggregateError)) return first.errors?.classify(error);
    const kinds = error.errors.map(classify);
    if (kinds.every((kind) => kind === 'too-many-connections')) return 'too-many-connections';
    if (!kinds.every((kind) => kind === 'credentials' || kind === 'misconfigured')) return undefined;
    return kinds.includes('credentials') ? 'credentials' : 'misconfigured';
  };

  const joined = byConnection(first, (connection) => owners.get(connection as object) ?? first);
  const { link } = joined;
  return {
    ...joined,
    connect,
    close(connection) {
      watchers.delete(connection);
      return joined.close(connection);
    },
    link: link && {
      ...link,
      isRunning,
      destroy(connection) {
        watchers.delete(connection);
        link.destroy(connection);
      },
      watch(connection, watcher) {
        watchers.set(connection, watcher);
        link.watch?.(connection, watcher);
      },
    },
    errors: first.errors && {
      classify,
      refreshesCredentials: drivers.some((driver) => driver.errors?.refreshesCredentials),
    },
  };
}

type Members = Record<string, unknown>;

/** A copy of a driver or capability, whose methods go to the object that `ownerOf` gives for their first argument. */
function byConnection<T extends object>(model: T, ownerOf: (connection: unknown) => T): T {
  const copy: Members = {};
  for (
    let from: object | null = model;
    from && from !== Object.prototype;
    from = Reflect.getPrototypeOf(from)
  ) {
    for (const key of Object.getOwnPropertyNames(from)) {
      const member = (model as Members)[key];
      const inOwner = (connection: unknown) => (ownerOf(connection) as Members)[key];
      if (key === 'constructor') continue;
      if (typeof member === 'function') {
        copy[key] = (...args: unknown[]): unknown =>
          (inOwner(args[0]) as (...given: unknown[]) => unknown).apply(ownerOf(args[0]), args);
      } else {
        const isCapability =
          typeof member === 'object' && member !== null && !Array.isArray(member) && key !== 'dialect';
        copy[key] = isCapability
          ? byConnection(member, (connection) => inOwner(connection) as object)
          : member;
      }
    }
  }
  return copy as T;
}

interface Wanted {
  readonly role: FailoverOptions['role'];
  readonly signal: AbortSignal;
  readonly context: ConnectContext;
}

function firstToConnect<C, H>(
  clock: Clock,
  order: readonly Driver<C, H>[],
  drivers: readonly Driver<C, H>[],
  { role, signal, context }: Wanted,
): Promise<{ driver: Driver<C, H>; connection: C }> {
  return new Promise((resolve, reject) => {
    const untried = [...new Set(order)];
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
      connectInRole(driver, { role, signal: controller.signal, context }).then(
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

async function connectInRole<C, H>(driver: Driver<C, H>, { role, signal, context }: Wanted): Promise<C> {
  const connection = await driver.connect(signal, context);
  if (role === 'any') return connection;
  let dropped = false;
  const abandon = () => {
    if (!dropped) drop(driver, connection);
    dropped = true;
  };
  signal.addEventListener('abort', abandon);
  try {
    signal.throwIfAborted();
    const readOnly = await driver.replication?.isReadOnly(connection, signal);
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
  if (driver.link === undefined) driver.close(connection).catch(ignore);
  else driver.link.destroy(connection);
}
