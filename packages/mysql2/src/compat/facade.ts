import type { EventEmitter } from 'node:events';
import type { Pool as CorePool } from '@pool/core';
import { configSource, createDropIn, errorField, type DropIn } from '@pool/core/adapter';
import type { Pool as StockPool, PoolConnection, QueryOptions } from 'mysql2';
import { driverFor } from '../driver.js';
import { textOf } from '../calls.js';
import { BEHIND, callbackHandle, type Handle } from '../handle.js';
import { textToJudge, type Formatter } from '../native-text.js';
import type { NativeCall } from '../query.js';
import type { Session } from '../session.js';
import { readConfig, toCoreOptions, type PoolConfig, type PoolOptions } from './options.js';
import { SetUp } from './set-up.js';

export type Answer = [rows: unknown, fields: unknown];

type PoolMethod = 'getConnection' | 'query' | 'execute';
type Owner = EventEmitter & Formatter & Record<PoolMethod, unknown>;

/** Where a pool keeps its facade. Programs call a pool through a Proxy, which passes on no private member. */
export const FACADE = Symbol('facade');

/** What the callback pool and the promise pool share: the engine, with the stock pool's events and errors. */
export class Facade {
  readonly config: PoolConfig;
  readonly core: CorePool<PoolConnection>;
  readonly #pool: Owner;
  readonly #original: Owner;
  readonly #dropIn: DropIn<PoolConnection>;
  readonly #setUps = new WeakMap<Session, SetUp>();
  /** Whether 'connection' listeners wrap its methods. Not known until the first connection. */
  #listenersWrap: boolean | undefined;
  /** Spares each borrow the search for patches, where no listener has made any. */
  #patched = false;

  constructor(pool: Owner, original: Owner, given: string | PoolOptions) {
    let config!: PoolConfig;
    const source = configSource<PoolOptions, PoolConfig['connectionConfig']>(
      'mysql2',
      given,
      (options) => (config = readConfig(options)).connectionConfig,
    );
    const driver = driverFor(source, callbackHandle);
    this.#pool = pool;
    this.#original = original;
    this.config = config;
    this.#dropIn = createDropIn(driver, {
      mapped: {
        ...toCoreOptions(config),
        onConnect: ({ connection }, { fresh }) => this.#setUp(connection as Handle, fresh),
      },
      own: typeof given === 'string' ? undefined : given.poolOptions,
      setUpHook: "pool.on('connection')",
      borrowMethod: 'pool.getConnection()',
    });
    this.core = this.#dropIn.pool;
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

  async #setUp(handle: Handle, fresh: boolean): Promise<void> {
    const { session, borrow } = handle[BEHIND];
    if (!fresh) return this.#setUps.get(session)?.replay(borrow, handle);
    const pool = this.#pool;
    const listeners = pool.rawListeners('connection').map((listener) => listener.bind(pool) as () => unknown);
    if (listeners.length === 0) {
      this.#listenersWrap ??= false;
      return;
    }
    const setUp = new SetUp(session);
    await setUp.run(listeners, borrow);
    this.#setUps.set(session, setUp);
    this.#patched ||= Object.keys(setUp.patches).length > 0;
    this.#listenersWrap ||= 'query' in setUp.patches || 'execute' in setUp.patches;
  }

  async borrow(): Promise<PoolConnection> {
    const pool = this.#pool;
    let lease;
    try {
      this.#announceWait();
      lease = await this.core.acquire();
    } catch (error) {
      throw this.#asStock(error);
    }
    const handle = lease.connection as Handle & { close(): void };
    if (this.#patched) Object.assign(handle, this.#setUps.get(handle[BEHIND].session)?.patches);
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
    const end = (callback?: unknown) => {
      if (this.config.connectionConfig.gracefulEnd) destroy();
      else release();
      if (typeof callback === 'function') process.nextTick(callback);
    };
    handle.release = release;
    handle.destroy = handle.close = destroy;
    handle.end = end;
    try {
      pool.emit('acquire', handle);
    } catch (error) {
      destroy();
      throw error;
    }
    return handle;
  }

  /** One statement on any connection, in a batch if it can be. */
  async run(method: NativeCall['method'], options: QueryOptions): Promise<Answer> {
    const { queryFormat, trace } = this.config.connectionConfig;
    try {
      if (this.isWatched) return await this.#runBorrowed(method, options);
      const sql = textOf(options);
      const text = method === 'query' ? textToJudge(sql, options.values, queryFormat, this.#pool) : sql;
      this.#announceWait();
      return (await this.#dropIn.query(text, undefined, { method, options })) as Answer;
    } catch (error) {
      const failure = this.#asStock(error);
      // Here the stack has the caller's async frames, so only a failure pays for it.
      if (trace && failure instanceof Error) Error.captureStackTrace(failure);
      throw failure;
    }
  }

  async #runBorrowed(method: NativeCall['method'], options: QueryOptions): Promise<Answer> {
    const handle = await new Promise<PoolConnection>((resolve, reject) => {
      (this.#pool as StockPool).getConnection((error, got) => (error ? reject(error) : resolve(got)));
    });
    try {
      const answer = await new Promise<Answer>((resolve, reject) => {
        const send = handle[method].bind(handle) as (options: QueryOptions, done: unknown) => unknown;
        send(options, (error: Error | null, rows: unknown, fields: unknown) =>
          error ? reject(error) : resolve([rows, fields]),
        );
      });
      const refusal = (handle as Partial<Handle>)[BEHIND]?.borrow.leftOpen();
      if (refusal !== undefined) throw refusal;
      return answer;
    } finally {
      handle.release();
    }
  }

  #announceWait(): void {
    if (this.#pool.listenerCount('enqueue') === 0) return;
    const { active, waiting, max } = this.core.stats();
    const { waitForConnections, queueLimit } = this.config;
    const queued = active + waiting - max;
    if (queued >= 0 && waitForConnections && queued < (queueLimit || Infinity)) this.#pool.emit('enqueue');
  }

  #asStock(error: unknown): unknown {
    const code = errorField(error, 'code');
    if (code === 'POOL_CLOSED') return new Error('Pool is closed.', { cause: error });
    if (code === 'POOL_CONNECT_FAILED') return (error as Error).cause ?? error;
    if (code !== 'POOL_QUEUE_FULL') return error;
    return this.config.waitForConnections
      ? Object.assign(new Error('Queue limit reached.'), { code: 'POOL_ENQUEUELIMIT' })
      : Object.assign(new Error('No connections available.'), { code: 'POOL_CONNLIMIT' });
  }
}

/** The options that mysql2 makes of a call's arguments. Its two methods disagree on whose values win. */
export function callOptions(method: NativeCall['method'], sql: unknown, values: unknown): QueryOptions {
  if (typeof sql !== 'object' || sql === null) return { sql, values } as QueryOptions;
  const given = sql as QueryOptions;
  const chosen: unknown =
    method === 'execute' ? given.values || values : values === undefined ? given.values : values;
  return Object.assign({}, given, { sql: given.sql, values: chosen });
}
