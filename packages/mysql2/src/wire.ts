import { channel } from 'node:diagnostics_channel';
import type { QueryOptions } from 'mysql2';
import {
  createQuery,
  failCommand,
  untyped,
  type Base,
  type Callback,
  type Command,
  type PreparedStatement,
  type Result,
  type Settings,
  type StatementOptions,
} from './internals.js';

const IN_TRANSACTION = 0x1;
const SESSION_CHANGED = 0x4000;
const PING = [1, 0, 0, 0, 0x0e];
const PIPELINE_DEPTH = 1024;
const EXECUTE_TRACE = channel('tracing:mysql2:execute:start');

type ExecuteClass = new (options: StatementOptions, callback: Callback) => Command;
let Execute: ExecuteClass | undefined;

/** mysql2's connection, made to report its state and to send commands without waiting for answers. */
export class Wire extends untyped.Connection {
  /** An error carries no status, so the last one may be out of date. */
  statusIsStale = false;
  /** A command that is reporting its end. mysql2 still counts it as running. */
  ending: Command | undefined;
  /** Called when the last command is over, or the reader of a stream stops. */
  onRest: (() => void) | undefined;
  private status = 0;
  private refusal: (() => Error | undefined) | undefined;
  private changeFlagged = false;
  private changed = false;
  private outbox: Buffer[] | undefined;
  private ownPipelining: { depth: Settings['pipelining'] } | undefined;

  static override statementKey(options: StatementOptions): string {
    return options.cacheKey ?? super.statementKey(options);
  }

  get serverStatus(): number {
    return this.status;
  }

  // Each result overwrites the last one's flags, even within one query.
  set serverStatus(status: number) {
    this.status = status;
    this.statusIsStale = false;
    if (status & SESSION_CHANGED) this.changeFlagged = true;
  }

  /** The session has changed since `markClean`, as the server or `markChanged` has reported. */
  get isDirty(): boolean {
    if (this._command) this.judgeChange(this._command);
    return this.changed;
  }

  markChanged(): void {
    this.changed = true;
  }

  markClean(): void {
    this.changed = this.changeFlagged = false;
  }

  private judgeChange(command: Command): void {
    if (!this.changeFlagged) return;
    this.changeFlagged = false;
    // MySQL also raises the flag, with nothing to report, at each end of a transaction.
    const reports = (result: Result) =>
      Array.isArray(result) || Boolean(result.stateChanges?.trackStateChange);
    this.changed ||= command.isOurs !== true && (command._rows?.some(reports) ?? true);
  }

  get inTransaction(): boolean {
    return (this.status & IN_TRANSACTION) !== 0;
  }

  get isBusy(): boolean {
    return this._command != null && (this._command !== this.ending || this._commands.length > 0);
  }

  get isPaused(): boolean {
    return this._paused;
  }

  /** The server's version if it is MariaDB. */
  get mariadbVersion(): string | undefined {
    return this._isMariaDB ? this._handshakePacket.serverVersion.replace(/^5\.5\.5-/, '') : undefined;
  }

  /** Deleting a statement from here closes it on the server. */
  get statements(): Base['_statements'] {
    return this._statements;
  }

  /**
   * Sends the commands that `add` adds in one write. mysql2's own `pipelining` option would leave out
   * SET and reset, and would switch off LOAD DATA LOCAL for the whole connection.
   */
  together(add: () => void): void {
    const outbox: Buffer[] = (this.outbox = []);
    this.ownPipelining ??= { depth: this.config.pipelining };
    this.config.pipelining = PIPELINE_DEPTH;
    try {
      add();
      this._fillPipeline();
    } finally {
      this.outbox = undefined;
      if (outbox.length > 0) super.write(Buffer.concat(outbox));
    }
  }

  queryWith(options: QueryOptions, callback: Callback): Command {
    return this.query(createQuery(options, undefined, callback, this.config));
  }

  /** Calls `check` between an execute's prepare and its sending. An error from it fails the command. */
  beforeExecute(command: Command, check: (statement: PreparedStatement) => Error | undefined): void {
    const { start } = command;
    command.start = (packet, connection) => {
      const waiting = this._commands.length;
      const error = command.statement && check(command.statement);
      if (error !== undefined) {
        command.onResult?.(error);
        return null;
      }
      if (this.ownPipelining !== undefined || waiting > 0 || this._commands.length === 0)
        return start.call(command, packet, connection);
      // `check` has closed the statement. The close needs no write of its own.
      let next: unknown;
      this.together(() => (next = start.call(command, packet, connection)));
      this.endPipelining();
      return next;
    };
  }

  /**
   * Runs a statement from the cache without the checks, copies and second command of `execute`, which
   * are a fifth of the cost of a small read. Gives `undefined` if it is not there, or a tracer needs the call.
   */
  executeCached(key: string, options: StatementOptions, callback: Callback): Command | undefined {
    const statement = this._statements.get(key);
    if (statement === undefined || Execute === undefined) return undefined;
    if (EXECUTE_TRACE.hasSubscribers || '__wrapped' in (Reflect.get(this, 'execute') as object))
      return undefined;
    options.statement = statement;
    return this.addCommand(new Execute(options, callback));
  }

  /** mysql2's `execute`, which is also the only way to get at its class of command. */
  prepareAndExecute(options: StatementOptions, callback: Callback): Command {
    const command = this.execute(options, callback);
    Execute ??= command.constructor as ExecuteClass;
    return command;
  }

  private endPipelining(): void {
    if (this.ownPipelining !== undefined) this.config.pipelining = this.ownPipelining.depth;
    this.ownPipelining = undefined;
  }

  /**
   * Adds a statement that `refusal` may fail, unsent, if its turn comes with no transaction open. A deadlock
   * ends the transaction on the server, and whatever followed would commit by itself.
   */
  onlyInTransaction(add: () => Command, refusal: () => Error | undefined): Command {
    this.refusal = refusal;
    try {
      return add();
    } finally {
      this.refusal = undefined;
    }
  }

  override addCommand(command: Command): Command {
    if (this.refusal !== undefined && command._rows !== undefined) this.gate(command, this.refusal);
    return super.addCommand(command);
  }

  private gate(command: Command, refusal: () => Error | undefined): void {
    const { start } = command;
    const go = () => {
      const error = this.inTransaction ? undefined : refusal();
      if (error === undefined) return start.call(command, undefined, this);
      if (command.onResult) command.onResult(error);
      else if (command.listenerCount('error') > 0) command.emit('error', error);
      else process.nextTick(failCommand, command, error);
      return null;
    };
    command.start = () => {
      if (!this.statusIsStale || !this.inTransaction) return go();
      // The answer to a ping has the status, and leaves the last statement's warnings alone.
      this.write(Buffer.from(PING));
      this.sequenceId = 1;
      return (answer: { okStatusFlags(): number }) => {
        this.serverStatus = answer.okStatusFlags();
        this._resetSequenceId();
        return go();
      };
    };
  }

  override write(buffer: Buffer): void {
    if (this.outbox === undefined) super.write(buffer);
    else this.outbox.push(buffer);
  }

  override pause(): void {
    super.pause();
    this.onRest?.();
  }

  override startTLS(onSecure: unknown): void {
    // For an IP address mysql2 gives Node no name, and Node would check the certificate for "localhost".
    this.stream._host = this.config.host;
    super.startTLS(onSecure);
  }

  override _nextCommand(finished: Command): Command | undefined {
    this.judgeChange(finished);
    const next = super._nextCommand(finished);
    if (next !== undefined) return next;
    this.endPipelining();
    this.ending = undefined;
    this.onRest?.();
    return undefined;
  }

  override _acceptsPipelinedCommands(): boolean {
    return this.ownPipelining === undefined ? super._acceptsPipelinedCommands() : this._command != null;
  }

  override _canPipeline(command: Command): boolean {
    if (this.ownPipelining === undefined) return super._canPipeline(command);
    // An execute has to wait for the id of its statement.
    return command.statement !== undefined || !('_executeOptions' in command);
  }
}
