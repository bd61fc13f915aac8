import type { ConnectContext, ConnectionStatus, ConnectionWatcher } from '@pool/core';
import { ignore } from '@pool/core/adapter';
import { classify, connectionLost } from './errors.js';
import type { Habits } from './habits.js';
import { checkInternals, checkMembers, copySettings, type Greeting, type Settings } from './internals.js';
import { Pipeline, type Row } from './pipeline.js';
import { PING, QUERY_ATTRIBUTES } from './protocol.js';
import { CallQueue } from './queue.js';
import { isMariaDB, type Server } from './server.js';
import { Session } from './session.js';
import { StatementCache } from './statement-cache.js';
import { Wire } from './wire.js';

export interface Parts {
  readonly wire: Wire;
  readonly pipeline: Pipeline;
  readonly statements: StatementCache;
  readonly session: Session;
  readonly queue: CallQueue;
  readonly habits: Habits;
}

/** One physical connection. Its fields are private, which keeps the password out of `inspect`. */
export class MysqlConnection {
  /** Known once the server has answered the pool's first statement. */
  server: Server | undefined;
  isMariaDB = false;
  /** How often the pool has asked the server to stop a statement. */
  cancels = 0;
  /** How often that met a wait which MySQL ends with another value, and no error. */
  cutWaits = 0;
  readonly #parts: Parts;
  readonly #settings: Settings;
  readonly #resting: (() => void)[] = [];
  #watcher: ConnectionWatcher | undefined;
  #loss: Error | undefined;

  /** Starts to connect. */
  constructor(settings: Settings, context: ConnectContext, habits: Habits) {
    const connectAttributes = { program_name: context.poolName, ...settings.connectAttributes };
    const config = copySettings(settings, { connectAttributes });
    const wire = new Wire({ config });
    const pipeline = new Pipeline(wire);
    const statements = new StatementCache(wire, pipeline);
    const onResetFailure = (error: unknown) => this.#resetFailed(error);
    const session = new Session({ pipeline, statements, habits, context, config, onResetFailure });
    const queue = new CallQueue(wire, pipeline, session, statements);
    this.#settings = settings;
    this.#parts = { wire, pipeline, statements, session, queue, habits };
    wire.on('error', (error: Error) => this.#lose(error));
    pipeline.onFailure = (error) => this.destroy(error);
    queue.onRest = wire.onPause = () => this.#wake();
  }

  get parts(): Parts {
    return this.#parts;
  }

  /** As they were before the login. */
  get settings(): Settings {
    return this.#settings;
  }

  async logIn(): Promise<Greeting> {
    const { wire, pipeline, queue } = this.#parts;
    checkInternals(wire);
    const greeting = await new Promise<Greeting>((resolve, reject) => {
      wire.once('connect', resolve).once('error', reject);
    });
    checkMembers(greeting, ['serverVersion', 'connectionId', 'capabilityFlags']);
    this.isMariaDB = isMariaDB(greeting);
    pipeline.hasQueryAttributes =
      (greeting.capabilityFlags & wire.config.clientFlags & QUERY_ATTRIBUTES) !== 0;
    wire.onCommand = (command) => queue.add({ command, request: undefined });
    wire.stream.once('close', () => this.#lose(connectionLost()));
    return greeting;
  }

  watch(watcher: ConnectionWatcher): void {
    this.#watcher = watcher;
    if (this.#loss !== undefined) watcher.lost(this.#loss);
  }

  status(): ConnectionStatus {
    const { wire, pipeline, queue } = this.#parts;
    if (this.#loss !== undefined || wire.stream.destroyed) return 'dead';
    if (wire.isPaused) return 'streaming';
    if (queue.isBusy) return 'busy';
    const promised = queue.promisedTransaction;
    if (promised === undefined && pipeline.statusIsStale) return 'settling';
    return (promised ?? pipeline.inTransaction) ? 'transaction' : 'idle';
  }

  async settle(): Promise<void> {
    for (let status; (status = this.status()) === 'busy' || status === 'settling';) {
      // The answer to a ping has the status, and leaves the last statement's warnings alone.
      if (status === 'settling') await this.#parts.pipeline.confirm(PING).catch(() => this.destroy());
      else await new Promise<void>((resolve) => this.#resting.push(resolve));
    }
  }

  /** Runs a statement of the pool's own, which no tracer sees. */
  async run(sql: string): Promise<Row[]> {
    const { session, pipeline } = this.#parts;
    while (session.pending !== undefined) await session.pending;
    return await pipeline.ask(sql);
  }

  /** MariaDB's answer to a killed session comes a moment before the hang-up. */
  noteFailure(error: Error): void {
    if (classify(error) === 'lost') process.nextTick(() => this.#lose(error));
  }

  /** For a command that is no statement of a borrow's. */
  reportFailure(error: Error): void {
    this.noteFailure(error);
    this.#watcher?.failed(error);
  }

  async close(): Promise<void> {
    const { wire } = this.#parts;
    if (this.status() === 'dead') {
      this.destroy();
      return;
    }
    const closed = new Promise((resolve) => wire.stream.once('close', resolve));
    this.#watcher = undefined;
    wire.end(ignore);
    await closed;
  }

  /** mysql2's own `destroy` only half-closes, and without an error no pending callback would run. */
  destroy(error = connectionLost()): void {
    this.#lose(error);
    (this.#parts.wire.stream as Wire['stream'] | undefined)?.destroy(error);
  }

  #resetFailed(error: unknown): void {
    if (this.#loss !== undefined) return;
    if (classify(error) !== 'lost') this.#watcher?.resetFailed(error);
    this.destroy(Object.assign(connectionLost(), { cause: error }));
  }

  #wake(): void {
    if (this.#resting.length > 0) for (const resolve of this.#resting.splice(0)) resolve();
  }

  #lose(error: Error): void {
    if (this.#loss !== undefined) return;
    const { pipeline, queue, statements } = this.#parts;
    this.#loss = error;
    pipeline.fail(error);
    queue.fail(error);
    statements.forget();
    this.#wake();
    this.#watcher?.lost(error);
  }
}
