import { PoolError, type ConnectionWatcher, type Lease, type Pool as CorePool } from '@pool/core';
import { createDropIn, deliver, ignore, type DropIn } from '@pool/core/adapter';
import { inspect } from 'node:util';
import pg from 'pg';
import { mergeConfig, type SessionConfig } from '../config.js';
import { createDriver } from '../driver.js';
import { BEHIND, type Handle } from '../handle.js';
import { isSubmittable, ordinaryOptions, readQueryCall, rethrowAtCaller } from '../query-call.js';
import type { QueryArguments, QueryCall } from '../query-call.js';
import type { Session } from '../session.js';
import { mapOptions, toStockError, type PoolConfig } from './options.js';
import { setUp } from './set-up.js';

type ConnectCallback = (
  error: Error | undefined,
  client: pg.PoolClient | undefined,
  release: (error?: unknown) => void,
) => void;

/** How often a connection has been checked out, and who has it now. */
interface Checkouts {
  count: number;
  open: pg.PoolClient | undefined;
}

/** Programs call a pool through a Proxy, which passes on this property but no private member. */
const SELF = Symbol('pool');

/**
 * pg.Pool's surface on the core's engine. It extends pg.Pool because Drizzle and Prisma test for that
 * class, but replaces every member that pools.
 */
export class Pool extends pg.Pool {
  declare options: pg.PoolOptions & PoolConfig;
  declare readonly [SELF]: Pool;
  readonly #dropIn: DropIn<pg.Client>;
  readonly #checkouts = new WeakMap<Session, Checkouts>();

  #warned = false;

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
    // Read at each connect: programs change `pool.options` to rotate a password or a host.
    const readConfig = () => mergeConfig(options as SessionConfig);
    readConfig();
    const driver = createDriver(
      { refreshes: false, get: () => Promise.resolve(readConfig()) },
      typeof options.password === 'function',
    );
    this.#dropIn = createDropIn(
      { ...driver, watch: (session, watcher) => this.#watch(session, watcher) },
      {
        mapped: {
          ...mapOptions(options),
          onConnect: ({ connection }, { fresh }) => setUp(this, connection as Handle, fresh),
        },
        own: options.poolOptions,
        setUpHook: "pool.on('connect') or the onConnect option",
        borrowMethod: 'pool.connect()',
      },
    );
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
    const client = this.corePool.acquire().then((lease) => this[SELF].#checkOut(lease), this[SELF].#rethrow);
    if (callback === undefined) return client;
    deliver(
      client,
      // eslint-disable-next-line @typescript-eslint/unbound-method -- an arrow function, set in #checkOut
      (checkedOut) => callback(undefined, checkedOut, checkedOut.release as (error?: unknown) => void),
      (error) => callback(error, undefined, ignore),
    );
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
      : this.corePool.close().then(() => void Object.assign(this[SELF], { ended: true }));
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
    const result =
      options === undefined
        ? this.#queryOnClient(call, args)
        : this.#dropIn
            .query(call.config.text ?? '', call.values as unknown[] | undefined, options)
            .catch(this.#rethrow);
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

  async #queryOnClient({ config, values }: QueryCall, [given]: QueryArguments): Promise<unknown> {
    const client = await new Promise<pg.PoolClient>((resolve, reject) => {
      this.connect((error, checkedOut) =>
        checkedOut ? resolve(checkedOut) : reject(error ?? new Error('No client')),
      );
    });
    // A replaced `connect` may give a client of another pool.
    const behind = (client as unknown as Partial<Handle>)[BEHIND];
    try {
      const result = await new Promise((resolve, reject) => {
        const query = client.query.bind(client) as (...args: unknown[]) => unknown;
        query(given, values, (error: unknown, value: unknown) => (error ? reject(error) : resolve(value)));
      });
      const refusal = isSubmittable(config) ? undefined : behind?.borrow.leftOpen();
      if (refusal !== undefined) throw refusal;
      return result;
    } catch (error) {
      // After query_timeout the statement still runs, and nobody waits for it.
      if (behind?.session.state() === 'busy') client.release(true);
      return rethrowAtCaller(error);
    } finally {
      client.release();
    }
  }

  readonly #rethrow = (error: unknown): never => {
    const stock = toStockError(error, this.options);
    if (stock instanceof pg.DatabaseError) rethrowAtCaller(stock);
    throw stock;
  };

  #checkOut(lease: Lease<pg.Client>): pg.PoolClient {
    const handle = lease.connection as Handle;
    const client = handle as unknown as pg.PoolClient;
    const { session, borrow } = handle[BEHIND];
    const checkouts = this.#checkouts.get(session) ?? { count: 0, open: undefined };
    const written = checkouts.count === 0 ? session.socket.bytesWritten : undefined;
    checkouts.count++;
    checkouts.open = client;
    // A second release does nothing: Knex makes one whenever a stream closes.
    client.release = (error) => {
      if (checkouts.open !== client) return;
      checkouts.open = undefined;
      if (error || checkouts.count >= this.options.maxUses) borrow.discard();
      try {
        this.emit('release', error, client);
      } finally {
        const listeners = serverListeners(session);
        lease.release();
        if (serverListeners(session) < listeners && session.socket.bytesWritten === written)
          this.#warnOfLostListeners();
      }
    };
    try {
      this.emit('acquire', client);
    } catch (error) {
      client.release();
      throw error;
    }
    return client;
  }

  /** TypeORM's `logNotifications` listens on its first checkout and releases it unused. */
  #warnOfLostListeners(): void {
    if (this.#warned) return;
    this.#warned = true;
    const message =
      "Listeners added to a checked-out client end with its release. Add lasting ones in pool.on('connect').";
    process.emitWarning(message, { type: 'PoolWarning', code: 'POOL_SESSION_UNDONE' });
  }

  #watch(session: Session, watcher: ConnectionWatcher): void {
    const { client, internals } = session;
    const checkouts: Checkouts = { count: 0, open: undefined };
    this.#checkouts.set(session, checkouts);
    // On pg.Pool, the client of the 'connect' event is the one that gets checked out.
    Object.assign(client, { release: (error?: Error) => checkouts.open?.release(error) });
    client.once('end', () => this.emit('remove', client));
    client.prependOnceListener('error', (error) => {
      const wasIdle = internals.readyForQuery && !checkouts.open && !session.destroyed;
      // Unlike pg.Pool, no listener is no crash.
      if (wasIdle && this.listenerCount('error') > 0)
        this.emit('error', Object.assign(error, { client }), client);
    });
    session.watch(watcher);
  }
}

function serverListeners({ client }: Session): number {
  return client.listenerCount('notice') + client.listenerCount('notification');
}
