import { PoolError, type Lease, type Pool } from '@pool/core';
import { createDropIn, ignore, type DropIn } from '@pool/core/adapter';
import type mssql from 'mssql';
import type { Channel } from '../channel.js';
import { readConfig, resolveConfig } from '../config.js';
import { driverFor } from '../driver.js';
import { promiseOrCallback, type LeasedConnection, type MssqlConnection } from '../handle.js';
import { BasePool, copiesConfig, type Acquired } from '../internals.js';
import { invalid } from '../setting-values.js';
import { parseLikeMssql } from './connection-string.js';
import { connectionError, stockError } from './errors.js';
import { dropInOptions, type CompatConfig } from './options.js';
import { withPatientLogin } from './patient-login.js';
import { tarnView } from './tarn-view.js';

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- as in mssql's own callback types
type Callback = (error?: any) => void;

/** mssql's ConnectionPool on our engine. Its requests and transactions are mssql's own. */
export class ConnectionPool extends BasePool {
  declare config: CompatConfig;
  #dropIn: DropIn<MssqlConnection>;
  #maxGiven: number | undefined;
  #phase: 'new' | 'connecting' | 'open' | 'closing' | 'closed' = 'new';
  #transition: Promise<unknown> = Promise.resolve();
  #reachable = false;
  readonly #borrows = new WeakMap<Channel, { lease: Lease; connection: LeasedConnection }>();
  readonly #tarn = tarnView(() => this.corePool);

  static parseConnectionString(text: string): ReturnType<typeof mssql.ConnectionPool.parseConnectionString> {
    const config = parseLikeMssql(text);
    return { port: 1433, ...config, options: { ...config.options }, pool: { ...config.pool } };
  }

  constructor(config: CompatConfig | string, callback?: Callback) {
    const given = readGiven(config);
    // A copy of a budget would be of no use.
    super(copiesConfig() ? ({ ...given, poolOptions: undefined } as CompatConfig) : given);
    if (this.config !== given && given.poolOptions !== undefined) this.config.poolOptions = given.poolOptions;
    // It holds the password.
    Object.defineProperty(this, 'config', { enumerable: false });
    this.#dropIn = this.#createDropIn();
    if (typeof callback === 'function') this.connect(callback);
  }

  /** The pool underneath, for `stats`, `suspend` and the rest. Connecting after `close` makes a new one. */
  get corePool(): Pool<MssqlConnection> {
    return this.#dropIn.pool;
  }

  get pool(): mssql.ConnectionPool['pool'] {
    return this.#tarn;
  }

  get connected(): boolean {
    return this.#phase === 'open';
  }

  get connecting(): boolean {
    return this.#phase === 'connecting';
  }

  get healthy(): boolean {
    return this.connected && this.#reachable;
  }

  get size(): number {
    return this.available + this.borrowed + this.#tarn.numPendingCreates();
  }

  get available(): number {
    return this.#tarn.numFree();
  }

  get pending(): number {
    return this.#tarn.numPendingAcquires();
  }

  get borrowed(): number {
    return this.#tarn.numUsed();
  }

  connect(): Promise<this>;
  connect(callback: Callback): this;
  connect(callback?: Callback): Promise<this> | this {
    return promiseOrCallback(this, this.#connect(), callback);
  }

  close(): Promise<void>;
  close(callback: Callback): this;
  close(callback?: Callback): Promise<unknown> | this {
    return promiseOrCallback(this, this.#close(), callback);
  }

  /** Called by Request, Transaction and PreparedStatement. */
  acquire(requester: unknown, callback?: Acquired): Promise<object> | this {
    const outcome = this.#acquire(requester);
    const { parseJSON, server } = this.config;
    return promiseOrCallback(
      this,
      outcome,
      callback && ((error, channel) => callback(error, channel, { parseJSON, server })),
    );
  }

  release(connection: object | undefined): this {
    const channel = connection as Channel;
    const borrow = this.#borrows.get(channel);
    if (borrow === undefined) return this;
    this.#borrows.delete(channel);
    // A Transaction lets go as soon as it hears of a rollback, which may be in the middle of a reply.
    if (borrow.connection.working) borrow.connection.drained().then(() => borrow.lease.release(), ignore);
    else borrow.lease.release();
    return this;
  }

  async #acquire(requester: unknown): Promise<Channel> {
    try {
      if (this.#phase !== 'open' && this.#phase !== 'closing')
        throw connectionError('Connection not yet open.', 'ENOTOPEN');
      const lease = await this.#dropIn.acquire();
      const connection = lease.connection as unknown as LeasedConnection;
      const channel = connection.openForPool(requester);
      channel.once('beginFailed', () => this.release(channel));
      this.collation = connection.collation;
      this.#borrows.set(channel, { lease, connection });
      return channel;
    } catch (error) {
      if (this.listenerCount('error') > 0) this.emit('error', error);
      throw error;
    }
  }

  async #connect(): Promise<this> {
    if (this.#phase === 'closing')
      throw connectionError('Cannot connect a pool while it is closing', 'ECLOSING');
    if (this.#phase === 'closed') this.#dropIn = this.#createDropIn();
    if (this.#phase === 'new' || this.#phase === 'closed') {
      // The stock pool reads its size only now.
      const max = this.config.pool?.max;
      if (max !== this.#maxGiven && max !== undefined)
        this.corePool.configure({ max: (this.#maxGiven = max) });
      this.#phase = 'connecting';
      this.#transition = this.corePool.ready().then(
        () => (this.#phase = 'open'),
        (error: unknown) => {
          this.#phase = 'new';
          throw error instanceof PoolError ? stockError(error) : error;
        },
      );
    }
    await this.#transition;
    return this;
  }

  async #close(): Promise<this> {
    if (this.#phase === 'connecting')
      throw connectionError('Cannot close a pool while it is connecting', 'ECONNECTING');
    if (this.#phase === 'open' || this.#phase === 'new') {
      // A pool that never opened has nothing to wait for, and may connect again at once.
      this.#phase = this.#phase === 'open' ? 'closing' : 'closed';
      this.#transition = this.corePool.close().then(() => {
        if (this.#phase === 'closing') this.#phase = 'closed';
      });
    }
    await this.#transition;
    return this;
  }

  #createDropIn(): DropIn<MssqlConnection> {
    // Read for each connect, as by the stock pool: programs rotate a password by assigning to it.
    const get = () => Promise.resolve(this.#loginConfig());
    const driver = withPatientLogin(driverFor({ refreshes: false, get }), () => this.config);
    const dropIn = createDropIn(driver, dropInOptions(this.config));
    const { pool } = dropIn;
    this.#maxGiven = this.config.pool?.max;
    pool.on('connect', () => (this.#reachable = true));
    pool.on('connectFailed', () => (this.#reachable = pool.stats().total > 0));
    return dropIn;
  }

  #loginConfig(): mssql.config {
    const config = resolveConfig(this.config);
    if (!Reflect.get(config, 'debug')) return config;
    return {
      ...config,
      beforeConnect: (connection) => {
        connection.on('debug', (message: string) => this.emit('debug', connection, message));
        config.beforeConnect?.(connection);
      },
    };
  }
}

function readGiven(config: CompatConfig | string): CompatConfig {
  if (!config) throw invalid('the config or connection string is unset. Check the variable that holds it.');
  return typeof config === 'string' ? parseLikeMssql(config) : readConfig(config);
}
