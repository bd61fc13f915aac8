import { PoolError, type Pool as CorePool } from '@pool/core';
import { createDropIn, deliver, ignore, onAssign, queryOnClient } from '@pool/core/adapter';
import type { DropIn, LazyBorrows, OpenLazily } from '@pool/core/adapter';
import { inspect } from 'node:util';
import pg from 'pg';
import { mergeConfig, type ConnectionConfig } from '../config.js';
import { createDriver } from '../driver.js';
import { BORROWED, type Handle } from '../handle.js';
import { ordinaryOptions, readQueryCall, type QueryArguments } from '../query-call.js';
import { Checkouts } from './checkouts.js';
import { factsOf, LazyClient, type ClientFacts } from './lazy-client.js';
import { mapOptions, maxOf, type PoolConfig } from './options.js';
import { setUp } from './set-up.js';
import { rethrowServerError, toStockError } from './stock-errors.js';
import { StockPool } from './stock.js';

type ConnectCallback = (
  error: Error | undefined,
  client: pg.PoolClient | undefined,
  release: (error?: unknown) => void,
) => void;

/** Programs call a pool through a Proxy, which passes on this property but no private member. */
const SELF = Symbol('pool');

/**
 * pg.Pool's surface on the core's pool. It extends pg.Pool because Drizzle and Prisma test for that
 * class, but replaces every member that pools.
 */
export class Pool extends StockPool {
  declare options: pg.PoolOptions & PoolConfig;
  declare readonly [SELF]: Pool;
  readonly #dropIn: DropIn<pg.Client>;
  readonly #checkouts = new Checkouts(this);
  readonly #lazy: LazyBorrows<pg.PoolClient> | undefined;
  #facts: ClientFacts | undefined;

  constructor(config?: PoolConfig) {
    super(config);
    Object.defineProperty(this, SELF, { value: this, configurable: true });
    const { options } = this;
    if (options.Promise !== undefined && options.Promise !== Promise) {
      throw new PoolError(
        'POOL_UNSUPPORTED',
        'the "Promise" option is not supported: this pool returns native promises.',
      );
    }
    // pg hides only `password` from logs, though the URL holds one too.
    if (options.connectionString)
      Object.defineProperty(options, inspect.custom, {
        value: () => ({ ...options, connectionString: '[hidden]' }),
      });
    // Read at each connect: programs change `pool.options` to rotate a password or a host. The core times
    // a connect, because pg's own timer would count the time in which the event loop was blocked.
    const readConfig = () =>
      Object.assign(mergeConfig(options as ConnectionConfig), { connectionTimeoutMillis: 0 });
    readConfig();
    const driver = createDriver(
      { refreshes: false, get: () => Promise.resolve(readConfig()) },
      typeof options.password === 'function',
    );
    const { lazyBorrow, ...own } = options.poolOptions ?? {};
    this.#dropIn = createDropIn(driver, {
      mapped: { ...mapOptions(options), onConnect: ({ connection }) => this.#setUp(connection as Handle) },
      own,
      setUpHook: "pool.on('connect') or the onConnect option",
      borrowMethod: 'pool.connect()',
      toStockError: toStockError(options),
    });
    this.#lazy = this.#dropIn.lazyBorrows(lazyBorrow, this.#checkouts.checkOut);
    onAssign(options, 'max', (max) => this.corePool.configure({ max: maxOf(max) }));
    const { log } = options;
    if (log) this.corePool.on('evict', ({ reason }) => log('remove client', reason));
  }

  /** The pool underneath, for `stats`, `suspend`, `health` and the rest. */
  get corePool(): CorePool<pg.Client> {
    return this[SELF].#dropIn.pool;
  }

  override connect(): Promise<pg.PoolClient>;
  override connect(callback: ConnectCallback): void;
  override connect(callback?: ConnectCallback): Promise<pg.PoolClient> | undefined {
    const client = this[SELF].#connect();
    if (callback === undefined) return client;
    handOver(client, callback);
    return undefined;
  }

  // pg's many overloads are inherited as they are; `#query` serves them all.
  static {
    this.prototype.query = function (this: Pool, ...args: QueryArguments) {
      return this[SELF].#query(args);
    } as pg.Pool['query'];
    const counters: Record<string, (pool: Pool) => number> = {
      totalCount: (pool) => pool.corePool.stats().total + pool.corePool.stats().connecting,
      idleCount: (pool) => pool.corePool.stats().idle,
      waitingCount: (pool) => pool.corePool.stats().waiting,
      // An expired connection is closed as soon as it is free.
      expiredCount: () => 0,
    };
    for (const [name, read] of Object.entries(counters)) {
      Object.defineProperty(this.prototype, name, {
        configurable: true,
        get(this: Pool) {
          return read(this);
        },
      });
    }
  }

  override end(): Promise<void>;
  override end(callback: (error?: Error) => void): void;
  override end(callback?: (error?: Error) => void): Promise<void> | undefined {
    const ended = this.ending
      ? Promise.reject(new Error('Called end on pool more than once'))
      : this[SELF].#dropIn.close().then(() => void Object.assign(this[SELF], { ended: true }));
    Object.assign(this[SELF], { ending: true });
    if (callback === undefined) return ended;
    deliver(ended, () => callback(), callback);
    return undefined;
  }

  #query(args: QueryArguments): Promise<unknown> | undefined {
    const [first] = args;
    if (typeof first === 'function') {
      process.nextTick(
        first,
        new Error('Passing a function as the first parameter to pool.query is not supported'),
      );
      return undefined;
    }
    // Like pg.Pool, leave it to the client to refuse a missing query.
    const call = readQueryCall([first ?? { name: '' }, args[1], args[2]]);
    const options = this.#isWatched() ? undefined : ordinaryOptions(call);
    const result = (
      options === undefined
        ? this.#queryOnClient(args[0], call.values)
        : this.#dropIn.query(call.config.text ?? '', call.values as unknown[] | undefined, options)
    ).catch(rethrowServerError);
    const { callback } = call;
    if (callback === undefined) return result;
    deliver(result, (value) => callback(undefined, value), callback);
    return undefined;
  }

  /** Whether the program expects to see a checkout for each query, which rules out batching. */
  #isWatched(): boolean {
    return (
      this.connect !== Pool.prototype.connect ||
      this.listenerCount('acquire') + this.listenerCount('release') > 0 ||
      this.options.maxUses !== Infinity
    );
  }

  #connect(): Promise<pg.PoolClient> {
    if (this.#lazy?.isOn && !this.#isWatched()) return this.#lazy.lend(this.#makeLazyClient);
    return this.#dropIn.checkOut(this.#checkouts.checkOut);
  }

  readonly #readFacts = () => this.#facts as ClientFacts;
  readonly #makeLazyClient = (open: OpenLazily<pg.PoolClient>) => new LazyClient(open, this.#readFacts);

  async #queryOnClient(query: unknown, values: unknown): Promise<unknown> {
    const [result] = await queryOnClient<pg.PoolClient>({
      connect: (done) =>
        this.#isWatched()
          ? this.connect(done)
          : handOver(this.#dropIn.checkOut(this.#checkouts.checkOut), done),
      borrowOf: (client) => (client as unknown as Partial<Handle>)[BORROWED]?.borrow,
      send: (client, done) => void (client.query as (...args: unknown[]) => unknown)(query, values, done),
    });
    return result;
  }

  async #setUp(handle: Handle): Promise<void> {
    const { connection } = handle[BORROWED];
    this.#checkouts.watch(connection);
    this.#facts = factsOf(connection.client, this.options.types);
    const extended = await setUp(this, connection.client);
    // A lazy client has pg's own members and no others.
    if (extended || connection.client.constructor !== pg.Client) this.#lazy?.switchOff();
  }
}

function handOver(client: Promise<pg.PoolClient>, callback: ConnectCallback): void {
  deliver(
    client,
    // eslint-disable-next-line @typescript-eslint/unbound-method -- an arrow function, set at the checkout
    (checkedOut) => callback(undefined, checkedOut, checkedOut.release as (error?: unknown) => void),
    (error) => callback(error, undefined, ignore),
  );
}
