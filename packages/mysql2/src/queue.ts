import type { QueryRequest } from '@pool/core';
import { ignore, isPlainRead } from '@pool/core/adapter';
import { checkMembers, failCommand, type Command, type PreparedStatement } from './internals.js';
import { Exchange, type Pipeline } from './pipeline.js';
import { PING, Reply } from './protocol.js';
import type { Session } from './session.js';
import type { StatementCache } from './statement-cache.js';
import type { Bound } from './values.js';
import type { Wire } from './wire.js';

/** The one way to open a transaction that nothing short of a KILL makes fail. */
const PLAIN_BEGIN = 'start transaction';

/** A borrower's command, from its call until its reply is over. */
export interface Call {
  readonly command: Command;
  /** `undefined` for a command that is no statement, such as a ping. */
  readonly request: QueryRequest | undefined;
  /** For an execute whose statement the pool is to prepare: its key in the cache, or null to use it once. */
  readonly cacheKey?: string | null | undefined;
  /** The values of a statement of the pool's own API. */
  readonly bound?: Bound | undefined;
  /** A borrower's own `prepare`, whose statement must last for the borrow. */
  readonly isPrepare?: boolean;
  /** Gives an error if the statement must not run with no transaction open. */
  readonly afterRollback?: (() => Error | undefined) | undefined;
}

/** Sends a borrower's commands one at a time, each behind what it needs: a cleaning, a BEGIN, a prepare. */
export class CallQueue {
  /** Called when the last command is over. */
  onRest: () => void = ignore;
  readonly #wire: Wire;
  readonly #pipeline: Pipeline;
  readonly #session: Session;
  readonly #statements: StatementCache;
  readonly #waiting: Call[] = [];
  #running = 0;
  #isHeld = false;
  #unsentBegin: readonly string[] | undefined;
  /** Resolves when a BEGIN that was sent has been answered. */
  #begun: Promise<void> | undefined;
  #beginIsPlain = false;
  #beginError: Error | undefined;
  #commits = 0;
  #failure: Error | undefined;

  constructor(wire: Wire, pipeline: Pipeline, session: Session, statements: StatementCache) {
    this.#wire = wire;
    this.#pipeline = pipeline;
    this.#session = session;
    this.#statements = statements;
  }

  get isBusy(): boolean {
    return this.#running > 0 || this.#waiting.length > 0;
  }

  /** Whether a transaction is open, if the pool has been promised an answer that the server has not given. */
  get promisedTransaction(): boolean | undefined {
    if (this.#unsentBegin !== undefined || this.#beginError !== undefined) return true;
    return this.#commits > 0 ? false : undefined;
  }

  add(call: Call): void {
    if (this.#failure !== undefined) return process.nextTick(failCommand, call.command, this.#failure);
    this.#waiting.push(call);
    this.#advance();
  }

  /** Opens a transaction ahead of the next statement. */
  begin(statements: readonly string[]): void {
    this.#unsentBegin = statements;
  }

  /** Sends a COMMIT that the next borrower need not wait for. The queue must be idle. */
  commit(call: Call): void {
    const pipeline = this.#pipeline;
    this.#commits++;
    pipeline.together(() => {
      pipeline.send(new Exchange(call.command, new Reply()));
      // A failed COMMIT can leave its transaction open, and the next BEGIN would commit that.
      pipeline.tell('rollback and no chain', (error) => {
        this.#commits--;
        if (error) pipeline.onFailure(error);
      });
      if (call.request !== undefined) this.#session.follow(call.request.statement, true);
    });
  }

  /** Sends a member of a batch at once, behind the others. Its statement must be in the cache. */
  overlap(call: Call): void {
    const { command, cacheKey, request } = call;
    if (typeof cacheKey === 'string') command.statement = this.#statements.get(cacheKey);
    if (request !== undefined) this.#session.noteStatement(request.statement, request.settings);
    this.#send(call);
  }

  fail(error: Error): void {
    this.#failure = error;
    for (const { command } of this.#waiting.splice(0)) process.nextTick(failCommand, command, error);
  }

  #advance(): void {
    if (this.#running > 0 || this.#isHeld) return;
    const call = this.#waiting[0];
    if (call === undefined) return this.onRest();
    this.#isHeld = true;
    this.#pipeline.together(() => {
      let wait: Promise<unknown> | undefined;
      try {
        wait = this.#makeReady(call);
        if (wait === undefined) return this.#start(call);
      } catch (error) {
        wait = Promise.reject(error as Error);
      }
      wait.then(
        () => this.#goOn(),
        (error: unknown) => this.#refuse(call, error as Error),
      );
    });
  }

  #goOn(): void {
    this.#isHeld = false;
    this.#advance();
  }

  #refuse(call: Call, error: Error): void {
    if (this.#waiting[0] !== call) return;
    const { command, cacheKey } = this.#waiting.shift() as Call;
    if (cacheKey !== undefined && command.statement) this.#statements.used(undefined, command.statement);
    process.nextTick(failCommand, command, error);
    this.#goOn();
  }

  /** Takes the next step towards sending a call. If it gives a promise, wait for that and ask again. */
  #makeReady(call: Call): Promise<unknown> | undefined {
    const { command, request, cacheKey } = call;
    const pipeline = this.#pipeline;
    const cleaning = this.#session.makeReady(request?.statement);
    if (cleaning === undefined && call.isPrepare) this.#session.noteUse();
    if (cleaning !== undefined || request === undefined) return cleaning;
    const { statement } = request;

    if (this.#unsentBegin !== undefined) this.#sendBegin(this.#unsentBegin);
    if (statement.kind === 'rollback') this.#beginError = undefined;
    if (this.#beginError !== undefined) throw this.#beginError;
    const isCached = typeof cacheKey === 'string' && this.#statements.get(cacheKey) !== undefined;
    if (cacheKey !== undefined && !isCached && command.statement === undefined) return this.#prepare(call);

    if (this.#begun !== undefined) {
      // The server does not skip what follows an error, so only a read may leave before the BEGIN is confirmed.
      if (!this.#beginIsPlain || !isPlainRead(statement) || !command.onResult) return this.#begun;
    } else if (call.afterRollback !== undefined) {
      // A deadlock ends the transaction on the server, and whatever followed would commit by itself.
      if (pipeline.statusIsStale && pipeline.inTransaction) return pipeline.confirm(PING);
      const refusal = pipeline.inTransaction ? undefined : call.afterRollback();
      if (refusal !== undefined) throw refusal;
    }
    if (isCached) command.statement ??= this.#statements.get(cacheKey);
    return undefined;
  }

  async #prepare({ command, bound }: Call): Promise<void> {
    checkMembers(command, ['statement']);
    this.#session.noteUse();
    const statement = await this.#statements.prepare(command.sql, bound !== undefined);
    command.statement = statement;
    bound?.checkCount(statement.parameterCount ?? statement.parameters.length);
  }

  #sendBegin(statements: readonly string[]): void {
    const [first, ...rest] = statements;
    this.#unsentBegin = undefined;
    if (first === undefined) return;
    this.#beginIsPlain = first === PLAIN_BEGIN && rest.length === 0;
    this.#session.noteUse();
    const call = this.#waiting[0];
    this.#begun = new Promise((resolve) => {
      statements.forEach((text, at) =>
        this.#pipeline.tell(text, (error) => {
          if (error && this.#beginError === undefined) this.#beginFailed(error, call);
          if (at < rest.length) return;
          this.#begun = undefined;
          resolve();
        }),
      );
    });
  }

  #beginFailed(error: Error, first: Call | undefined): void {
    this.#beginError = error;
    const answer = first?.command.onResult;
    if (first !== undefined && answer !== undefined && this.#running > 0)
      first.command.onResult = () => answer(error);
  }

  #start(call: Call): void {
    const { request } = call;
    if (request !== undefined) this.#session.noteStatement(request.statement, this.#session.settings);
    this.#waiting.shift();
    this.#isHeld = false;
    const followsBegin = this.#begun !== undefined;
    const isExclusive = this.#send(call);
    if (request !== undefined && !isExclusive && !followsBegin && !this.#beginError)
      this.#session.follow(request.statement, request.resetFollows);
  }

  /** Returns whether the command must have the connection to itself. */
  #send(call: Call): boolean {
    const { command, request, cacheKey, bound } = call;
    const exchange = new Exchange(command, request && new Reply());
    const { kind, single } = request?.statement ?? {};
    exchange.isExclusive = !single || (kind !== 'read' && kind !== 'write' && kind !== 'commit');
    exchange.rewrite = bound?.rewriter(this.#pipeline.hasQueryAttributes);
    exchange.onEnd = (reply) => {
      if (reply !== undefined) this.#noteReply(call, reply);
      this.#running--;
      this.#advance();
    };
    this.#running++;
    this.#pipeline.send(exchange);
    if (cacheKey !== undefined)
      this.#statements.used(cacheKey ?? undefined, command.statement as PreparedStatement);
    return exchange.isExclusive;
  }

  #noteReply({ command, request, cacheKey, bound }: Call, { status, warnings }: Reply): void {
    // A string that did not fit may have made the server prepare the statement again, for another type.
    if (cacheKey && bound?.hasNumericText && (status === undefined || warnings > 0))
      this.#statements.drop(cacheKey);
    if (!this.#session.isSettingUp || request === undefined || status === undefined) return;
    const values = (bound ? request.values : command.values) as unknown[] | undefined;
    const text = command.statement
      ? this.#wire.format(command.sql || request.statement.text, values)
      : command.sql;
    this.#session.noteSetUp({ ...request.statement, text });
  }
}
