import type { EventEmitter } from 'node:events';
import type { Lease, Pool as CorePool } from '@pool/core';
import { configSource, createDropIn, onAssign, queryOnClient } from '@pool/core/adapter';
import type { DropIn, LazyBorrows } from '@pool/core/adapter';
import type { Pool as StockPool, PoolConnection, QueryOptions } from 'mysql2';
import { textOf } from '../calls.js';
import type { MysqlConnection } from '../connection.js';
import { driverFor } from '../driver.js';
import { BORROWED, callbackHandle, type Handle } from '../handle.js';
import { copySettings, formatterFor, type Settings } from '../internals.js';
import { textToJudge, type Formatter } from '../native-text.js';
import type { NativeCall } from '../query.js';
import { rowCountOf, type Answer } from './calls.js';
import { LazyConnection } from './lazy-connection.js';
import { maxOf, readConfig, toCoreOptions, type PoolConfig, type PoolOptions } from './options.js';
import { SetUp } from './set-up.js';
import { toStockError } from './stock-errors.js';

type PoolMethod = 'getConnection' | 'query' | 'execute';
type Owner = EventEmitter & Formatter & Record<PoolMethod, unknown>;

/** Where a pool keeps its facade. Programs call a pool through a Proxy, which passes on no private member. */
export const FACADE = Symbol('facade');

/** What the callback pool and the promise pool share: the core's pool, with the stock pool's events and errors. */
export class Facade {
  readonly config: PoolConfig;
  readonly core: CorePool<PoolConnection>;
  readonly #pool: Owner;
  readonly #original: Owner;
  readonly #dropIn: DropIn<PoolConnection>;
  readonly #lazy: LazyBorrows<PoolConnection> | undefined;
  readonly #patches = new WeakMap<MysqlConnection, object>();
  /** Whether 'connection' listeners wrap its methods. Not known until the first connection. */
  #listenersWrap: boolean | undefined;
  /** Spares each borrow the search for patches, where no listener has made any. */
  #patched = false;

  constructor(pool: Owner, original: Owner, given: string | PoolOptions) {
    let config!: PoolConfig;
    configSource<PoolOptions, PoolConfig>('mysql2', given, (options) => (config = readConfig(options)));
    // Read at each connect, as programs rotate the password. The core times a connect: mysql2's own timer
    // would count the time in which the event loop was blocked.
    const get = () => Promise.resolve(copySettings(config.connectionConfig, { connectTimeout: 0 }));
    const { lazyBorrow, ...own } = (typeof given === 'string' ? undefined : given.poolOptions) ?? {};
    this.#pool = pool;
    this.#original = original;
    this.config = config;
    this.#dropIn = createDropIn(driverFor({ refreshes: false, get }, callbackHandle), {
      mapped: {
        ...toCoreOptions(config),
        onConnect: ({ connection }, { fresh }) => (fresh ? this.#setUp(connection as Handle) : undefined),
      },
      own,
      setUpHook: "pool.on('connection')",
      borrowMethod: 'pool.getConnection()',
      toStockError: toStockError(config),
      rowCountOf,
    });
    this.core = this.#dropIn.pool;
    this.#lazy = this.#dropIn.lazyBorrows(lazyBorrow, this.#checkOut);
    onAssign(config, 'connectionLimit', (limit: unknown) =>
      this.core.configure({ max: maxOf(Number(limit)) }),
    );
  }

  /** Whether the program has put a method of its own in place of the callback pool's. */
  isReplaced(name: PoolMethod): boolean {
    return this.#pool[name] !== this.#original[name];
  }

  /** Whether the program expects to see a connection for every statement, which a batch does not give. */
  get isWatched(): boolean {
    const pool = this.#pool;
    return (
      pool.listenerCount('acquire') + pool.listenerCount('release') > 0 ||
      this.isReplaced('getConnection') ||
      (this.#listenersWrap ?? pool.listenerCount('connection') > 0)
    );
  }

  /** What `getConnection` gives. */
  borrow(): Promise<PoolConnection> {
    if (!this.#lazy?.isOn || this.isWatched) return this.borrowNow();
    return this.#lazy.lend((open) => new LazyConnection(open, this.config.connectionConfig));
  }

  borrowNow(): Promise<PoolConnection> {
    this.#announceWait();
    return this.#dropIn.checkOut(this.#checkOut);
  }

  /** One statement on any connection, in a batch if it can be. */
  async run(method: NativeCall['method'], options: QueryOptions): Promise<Answer> {
    const { queryFormat, trace } = this.config.connectionConfig;
    try {
      if (this.isWatched) return await this.#runOnConnection(method, options);
      const sql = textOf(options);
      const text = method === 'query' ? textToJudge(sql, options.values, queryFormat, this.#pool) : sql;
      this.#announceWait();
      return (await this.#dropIn.query(text, undefined, { method, options })) as Answer;
    } catch (error) {
      // Here the stack has the caller's async frames, so only a failure pays for it.
      if (trace && error instanceof Error) Error.captureStackTrace(error);
      throw error;
    }
  }

  end(): Promise<void> {
    return this.#dropIn.close();
  }

  #runOnConnection(method: NativeCall['method'], options: QueryOptions): Promise<Answer> {
    return queryOnClient<PoolConnection>({
      connect: (done) => (this.#pool as StockPool).getConnection(done),
      borrowOf: (handle) => (handle as Partial<Handle>)[BORROWED]?.borrow,
      send: (handle, done) => void (handle[method] as (...args: unknown[]) => unknown)(options, done),
    }) as Promise<Answer>;
  }

  async #setUp(handle: Handle): Promise<void> {
    const { connection, borrow } = handle[BORROWED];
    const pool = this.#pool;
    const listeners = pool.rawListeners('connection').map((listener) => listener.bind(pool) as () => unknown);
    this.#listenersWrap ??= listeners.length === 0 ? false : undefined;
    if (listeners.length > 0) {
      const setUp = new SetUp(connection);
      await setUp.run(listeners, borrow);
      this.#patches.set(connection, setUp.patches);
      this.#patched ||= Object.keys(setUp.patches).length > 0;
      this.#listenersWrap ||= 'query' in setUp.patches || 'execute' in setUp.patches;
    }
    if (this.#patched || !formatsAlike(handle, this.config.connectionConfig)) this.#lazy?.switchOff();
  }

  readonly #checkOut = (lease: Lease<PoolConnection>): PoolConnection => {
    const pool = this.#pool;
    const handle = lease.connection as Handle & { close(): void };
    if (this.#patched) Object.assign(handle, this.#patches.get(handle[BORROWED].connection));
    let held = true;
    const release = () => {
      if (!held) return;
      held = false;
      lease.release();
      pool.emit('release', handle);
    };
    const destroy = () => {
      held = false;
      lease.evict();
    };
    handle.release = release;
    handle.destroy = handle.close = destroy;
    handle.end = (callback?: unknown) => {
      if (this.config.connectionConfig.gracefulEnd) destroy();
      else release();
      if (typeof callback === 'function') process.nextTick(callback);
    };
    try {
      pool.emit('acquire', handle);
    } catch (error) {
      destroy();
      throw error;
    }
    return handle;
  };

  #announceWait(): void {
    if (this.#pool.listenerCount('enqueue') === 0) return;
    const { active, waiting, max } = this.core.stats();
    const { waitForConnections, queueLimit } = this.config;
    const queued = active + waiting - max;
    if (queued >= 0 && waitForConnections && queued < (queueLimit || Infinity)) this.#pool.emit('enqueue');
  }
}

/** A lazy connection formats by the pool's settings. Set-up may have changed them, and a server has its SQL mode. */
function formatsAlike(handle: PoolConnection, settings: Settings): boolean {
  const { queryFormat, namedPlaceholders, stringifyObjects } = handle.config;
  const sample = ["\\'", new Date(0)];
  return (
    queryFormat === settings.queryFormat &&
    namedPlaceholders === settings.namedPlaceholders &&
    stringifyObjects === settings.stringifyObjects &&
    handle.escape(sample) === formatterFor(settings).escape(sample)
  );
}
