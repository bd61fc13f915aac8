import { errorMonitor } from 'node:events';
import type { ConnectionState, ConnectionWatcher } from '@pool/core';
import { ignore, untilAborted } from '@pool/core/adapter';
import { classify, connectionLost, errno } from './errors.js';
import { copySettings, failCommand, type Command, type Settings } from './internals.js';
import { Wire } from './wire.js';

export type Row = unknown[];

/** Whatever result options the user has chosen, our own statements get arrays of text. */
const RAW_ROWS = { rowsAsArray: true, nestTables: false, namedPlaceholders: false, typeCast: readText };

function readText(field: { string(encoding: string): string | null }): string | null {
  return field.string('utf8');
}

/** One physical connection. Its fields are private, which keeps the password out of `inspect`. */
export class Session {
  /** Grows whenever something may have changed the session, which outdates what was cached of it. */
  epoch = 0;
  readonly #wire: Wire;
  readonly #settings: Settings;
  /** Commands with no callback, which mysql2 does not tell when the link dies. */
  readonly #emitters = new Set<Command>();
  #watcher: ConnectionWatcher | undefined;
  #loss: Error | undefined;
  readonly #resting: (() => void)[] = [];

  private constructor(settings: Settings) {
    this.#settings = settings;
    this.#wire = new Wire({ config: copySettings(settings) });
    this.#wire.on('error', (error: Error) => this.#lose(error));
  }

  /** Logs in and runs `first`. If either fails, or `signal` aborts, the socket is dropped. */
  static async open<T>(
    settings: Settings,
    signal: AbortSignal,
    first: (session: Session) => Promise<T>,
  ): Promise<T> {
    signal.throwIfAborted();
    const session = new Session(settings);
    const { wire } = session;
    return await untilAborted(
      signal,
      () => session.destroy(),
      async () => {
        await new Promise<void>((resolve, reject) =>
          wire.connect((error) => (error ? reject(error) : resolve())),
        );
        // While a statement runs, mysql2 reports a loss to nobody but that statement.
        wire.stream.once('close', () => session.#lose(connectionLost()));
        return await first(session);
      },
    );
  }

  get wire(): Wire {
    return this.#wire;
  }

  /** As they were before the login. */
  get settings(): Settings {
    return this.#settings;
  }

  watch(watcher: ConnectionWatcher): void {
    this.#watcher = watcher;
    if (this.#loss !== undefined) watcher.lost(this.#loss);
  }

  state(): ConnectionState {
    const wire = this.#wire;
    if (this.#loss !== undefined || wire.state !== 'authenticated') return 'dead';
    if (wire.isPaused) return 'streaming';
    if (wire.isBusy) return 'busy';
    if (wire.statusIsStale) return 'settling';
    return wire.inTransaction ? 'transaction' : 'idle';
  }

  async settle(): Promise<void> {
    for (let state; (state = this.state()) === 'busy' || state === 'settling';) {
      // A ping would do for the server, but mysql2 does not read the status in its answer.
      if (state === 'settling') await this.run('do 0').catch(() => this.destroy());
      else await this.#rest();
    }
  }

  /** Runs a statement of our own. */
  run(sql: string): Promise<Row[]> {
    return new Promise((resolve, reject) => {
      this.send(sql, (error, rows) => (error ? reject(error) : resolve(rows as Row[])));
    });
  }

  send(sql: string, done: (error: Error | null, rows?: unknown) => void): void {
    const command = this.#wire.queryWith(Object.assign({ sql }, RAW_ROWS), (error, rows) => {
      if (error) this.noteFailure(error);
      done(error, rows);
    });
    command.isOurs = true;
  }

  ping(): Promise<void> {
    return new Promise((resolve, reject) => this.#wire.ping((error) => (error ? reject(error) : resolve())));
  }

  noteFailure(error: Error): void {
    this.#wire.statusIsStale = true;
    // MariaDB's answer to a killed session comes a moment before the hang-up.
    if (classify(error) === 'lost') process.nextTick(() => this.#lose(error));
  }

  /** For a statement that the pool did not send itself. */
  reportFailure(error: Error): void {
    this.noteFailure(error);
    this.#watcher?.failed(error);
  }

  /** Follows a command that reports by events, such as the one under a stream. */
  follow(command: Command): void {
    this.#emitters.add(command);
    command.on(errorMonitor, (error: Error) => {
      if (errno(error) !== undefined) this.#wire.ending = command;
      this.reportFailure(error);
    });
    // A stream that its reader left takes its listener away, and nobody waits for the outcome any more.
    command.on('removeListener', (event) => {
      if (event === 'error' && command.listenerCount('error') === 0) command.on('error', ignore);
    });
    command.prependListener('end', () => {
      this.#wire.ending = command;
      this.#emitters.delete(command);
    });
    if (this.state() === 'dead') process.nextTick(() => this.#failEmitters(this.#loss ?? connectionLost()));
  }

  /** Whether a followed command is still running with nobody to take its rows. */
  isUnheard(command: Command): boolean {
    return this.#emitters.has(command) && command.listenerCount('result') === 0;
  }

  async close(): Promise<void> {
    const { stream } = this.#wire;
    if (this.state() === 'dead') {
      this.destroy();
      return;
    }
    const closed = new Promise((resolve) => stream.once('close', resolve));
    this.#watcher = undefined;
    this.#wire.end(ignore);
    await closed;
  }

  /** mysql2's own `destroy` only half-closes, and without an error no pending callback would run. */
  destroy(): void {
    const error = connectionLost();
    this.#wire.stream.destroy(error);
    this.#lose(error);
  }

  #rest(): Promise<void> {
    this.#wire.onRest = () => this.#wake();
    return new Promise((resolve) => this.#resting.push(resolve));
  }

  #wake(): void {
    this.#wire.onRest = undefined;
    for (const resolve of this.#resting.splice(0)) resolve();
  }

  #lose(error: Error): void {
    if (this.#loss !== undefined) return;
    this.#loss = error;
    this.#wake();
    this.#watcher?.lost(error);
    process.nextTick(() => this.#failEmitters(error));
  }

  #failEmitters(error: Error): void {
    for (const command of this.#emitters) failCommand(command, error);
  }
}
