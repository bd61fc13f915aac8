import { PoolError, type ConnectionState, type ConnectionWatcher } from '@pool/core';
import { ignore, untilAborted } from '@pool/core/adapter';
import type { Socket } from 'node:net';
import pg from 'pg';
import type { SessionConfig } from './config.js';
import { classify } from './errors.js';
import {
  internalsOf,
  onQueued,
  speedUpRows,
  wakeCursors,
  type ClientInternals,
  type Wire,
} from './internals.js';
import { isPatched } from './patches.js';
import { Reset } from './reset.js';
import { Exchange, RAW_TEXT } from './wire/exchange.js';
import type { Plans } from './wire/plans.js';
import { StatementCache } from './wire/statement-cache.js';

const STATUS_STATES = { I: 'idle', T: 'transaction', E: 'failed' } as const;

/** One physical connection. */
export class Session {
  readonly client: pg.Client;
  readonly internals: ClientInternals;
  readonly wire: Wire;
  readonly plans: Plans;
  readonly config: SessionConfig;
  /** Absent behind a pooler, where the next statement may reach another server process. */
  cache: StatementCache | undefined;
  /** The server has reported a changed setting, or a statement has been sent past the pool. */
  changed = false;
  /** The server can no longer run a statement that pg believes to be prepared. */
  lostStatement = false;
  /** Set-up has sent statements, whose effects a reset undoes until it runs again. */
  wasSetUp = false;
  /** Cancel requests so far. */
  cancels = 0;
  /** Bind messages that the server has accepted. */
  binds = 0;
  /** A reset that left together with the last statement. */
  sentReset: Reset | undefined;
  resetIsPrepared = false;
  watcher: ConnectionWatcher | undefined;
  /** The server's own address: a host name may lead to another machine next time. */
  address: string | undefined;
  /** The pool itself has dropped the link. */
  destroyed = false;
  #writtenBeforeSetUp = 0;
  #dead = false;
  #sending = false;
  /** The running command is complete, and only ReadyForQuery is still to come. */
  #completed = false;
  #onSettled: (() => void)[] = [];

  static async open(config: SessionConfig, plans: Plans, signal: AbortSignal): Promise<Session> {
    const session = new Session(config, plans);
    await untilAborted(
      signal,
      () => session.destroy(),
      () => session.#logIn(),
    );
    return session;
  }

  private constructor(config: SessionConfig, plans: Plans) {
    const client = (this.client = new (config.Client ?? pg.Client)(config));
    const internals = (this.internals = internalsOf(client));
    if (internals.connection === undefined) {
      throw new PoolError('POOL_INVALID_OPTION', 'pg-native is not supported. Use the JavaScript client.');
    }
    const wire = (this.wire = internals.connection);
    this.config = config;
    this.plans = plans;
    speedUpRows(wire, (bytes, start) => {
      const query = internals._activeQuery;
      return query instanceof Exchange ? query.readRow(bytes, start) : undefined;
    });

    // Set-up hooks get the client itself, and a helper that they leave on it may change the session.
    onQueued(internals, (query) => {
      this.changed ||= !this.#sending && !(query instanceof Exchange || query instanceof Reset);
    });

    // These stay for good: an `error` event without a listener ends the process.
    client.on('error', (error) => this.#lose(error));
    client.on('end', () => this.#lose(new Error('Connection terminated')));
    client.once('end', () => wakeCursors(wire));
    client.on('drain', () => this.#settled());
    wire.on('bindComplete', () => this.binds++);
    wire.on('parameterStatus', () => (this.changed = true));
    wire.prependListener('readyForQuery', () => (this.#completed = false));
    wire.on('commandComplete', ({ text }: { text: string }) => {
      this.#completed = true;
      if (text === 'DISCARD ALL' || text === 'DEALLOCATE ALL') this.#forgetStatements();
    });
    wire.prependListener('errorMessage', (error: pg.DatabaseError) => {
      if (internals._activeQuery instanceof Exchange || internals._activeQuery instanceof Reset) return;
      // A named statement that is gone, or that a migration has outdated, would fail for good.
      if (error.code === '26000' || error.routine === 'RevalidateCachedQuery')
        this.changed = this.lostStatement = true;
      this.watcher?.failed(error);
    });
  }

  /** False where only pg's own queries would do: in its binary and pipeline modes, or under a user's patch. */
  get allowsExchanges(): boolean {
    return !this.internals.binary && !this.internals.pipeline && !isPatched(this.client);
  }

  /** Runs `send`, whose calls of `client.query` the pool knows of. */
  announced<T>(send: (client: pg.Client) => T): T {
    this.#sending = true;
    try {
      return send(this.client);
    } finally {
      this.#sending = false;
    }
  }

  /** TLS replaces the socket, so it is read at each use. */
  get socket(): Socket {
    return this.wire.stream;
  }

  async #logIn(): Promise<void> {
    let bound = false as boolean;
    this.wire.once('authenticationSASL', ({ mechanisms }: { mechanisms: string[] }) => {
      bound = mechanisms.includes('SCRAM-SHA-256-PLUS');
    });
    await this.client.connect();
    if (this.config.requireChannelBinding && !bound) {
      throw new PoolError(
        'POOL_INVALID_OPTION',
        'channel_binding=require, but the server does not offer it.',
      );
    }
    this.address = this.socket.remoteAddress;
    // A pooler makes up the process id that it gives at login.
    const backend = await this.ask('select pg_catalog.pg_backend_pid()').catch((error: unknown) => {
      if (classify(error) === 'lost') throw error;
    });
    if (Number(backend) === this.internals.processID) this.cache = new StatementCache();
    this.setUpBegins();
  }

  watch(watcher: ConnectionWatcher): void {
    this.watcher = watcher;
    if (this.#dead) watcher.lost(new Error('Connection terminated unexpectedly'));
  }

  /** The first value of a statement's result, untouched by the user's type parsers. */
  async ask(text: string): Promise<string | undefined> {
    const { rows } = await this.announced((client) => client.query<[string]>({ text, ...RAW_TEXT }));
    return rows[0]?.[0];
  }

  /** The empty query works even in a failed transaction. */
  async ping(): Promise<void> {
    await this.announced((client) => client.query(''));
  }

  /** Only with an error does pg fail a connect or query that is under way. Otherwise listeners hear nothing. */
  destroy(): void {
    const atRest = this.#dead || this.internals.readyForQuery;
    this.destroyed = true;
    if (atRest) this.client.end(ignore);
    this.socket.destroy(atRest ? undefined : new Error('Connection terminated by the pool'));
  }

  state(): ConnectionState {
    const { readyForQuery, _activeQuery: active, _queryQueue: queued } = this.internals;
    if (this.#dead) return 'dead';
    if (readyForQuery && queued.length === 0) return STATUS_STATES[this.client.getTransactionStatus() ?? 'I'];
    const pending = [active, ...queued].filter((query) => query && !(query instanceof Reset));
    const stream = pending.find((query) => !(query instanceof Exchange || query instanceof pg.Query));
    // A failed query rejects before ReadyForQuery, and a cursor gives its last rows before it.
    if (pending.length === 0 || (pending.length === 1 && stream === active && this.#completed))
      return 'settling';
    return !stream || ('writableEnded' in stream && stream.writableEnded) ? 'busy' : 'streaming';
  }

  async settle(): Promise<void> {
    const state = this.state();
    if (state === 'busy' || state === 'settling')
      await new Promise<void>((resolve) => this.#onSettled.push(resolve));
  }

  setUpBegins(): void {
    this.#writtenBeforeSetUp = this.socket.bytesWritten;
  }

  markClean(): void {
    this.changed = false;
    this.wasSetUp = this.socket.bytesWritten !== this.#writtenBeforeSetUp;
  }

  #forgetStatements(): void {
    this.lostStatement = this.resetIsPrepared = false;
    this.wire.parsedStatements = {};
    this.cache?.clear();
  }

  #settled(): void {
    if (this.#onSettled.length > 0) for (const resolve of this.#onSettled.splice(0)) resolve();
  }

  #lose(error: unknown): void {
    this.#dead = true;
    this.watcher?.lost(error);
    this.#settled();
  }
}
