import { PoolError, type BatchReport, type QueryRequest } from '@pool/core';
import { ignore } from '@pool/core/adapter';
import type { MysqlConnection } from './connection.js';
import { classify, connectionLost, errno, INTERRUPTED } from './errors.js';
import type { Callback } from './internals.js';
import { bind, callFor, nativeKey, ownKey, toResult, type NativeCall } from './query.js';
import type { Bound } from './values.js';
import { literalsOf } from './variables.js';

/** A request is bound once, although the pool asks about it before it runs it. */
const BOUND = Symbol('bound values');
type BoundRequest = QueryRequest & { [BOUND]?: Bound | undefined };

export function accepts(connection: MysqlConnection, request: BoundRequest): boolean {
  const { pipeline, session, statements, habits } = connection.parts;
  const native = request.native as NativeCall | undefined;
  if (!pipeline.overlaps || !pipeline.autocommits || !request.statement.single || native?.options.timeout)
    return false;
  if (habits.waiting.has(request.statement) || (!session.neverCleans && !session.cleansBlindly)) return false;
  // With no reset between them, members must be known to leave nothing.
  if (!session.neverCleans && session.sweeps && habits.leavesNoTrace.get(request.statement) !== true)
    return false;
  try {
    if (request.settings !== undefined) literalsOf(request.settings);
    const bound = (request[BOUND] ??= bind(request));
    if (bound === undefined && native?.method !== 'execute') return true;
    // An execute has to wait for the id of its statement.
    const key = bound === undefined ? nativeKey(native?.options.sql ?? '') : ownKey(request, bound);
    const isKept = key !== null && statements.get(key) !== undefined;
    return isKept && (session.neverCleans || session.sweeps) && (!native || !isNamed(native));
  } catch {
    // Alone, the request gets its error.
    return false;
  }
}

function isNamed({ options }: NativeCall): boolean {
  return options.values !== undefined && !Array.isArray(options.values);
}

/** One write for all members, each in a transaction of its own. */
export async function runBatch(
  connection: MysqlConnection,
  requests: readonly QueryRequest[],
  report: BatchReport,
): Promise<void> {
  const { pipeline, session } = connection.parts;
  const batch = new Batch(connection, report);
  const start = () => {
    const wait = session.makeReady(undefined);
    if (wait === undefined) batch.send(requests);
    return wait;
  };
  for (let wait; (wait = pipeline.together(start));) await wait;
  await batch.over;
}

interface Member {
  readonly at: number;
  readonly request: BoundRequest;
  /** Set once its reply is in. */
  deliver: (() => void) | undefined;
}

/**
 * Where resets lie between the members, each result is final as it comes. Otherwise only the first is, and
 * the others wait for the sweep behind the last to show that no member changed the session.
 */
class Batch {
  readonly over: Promise<void>;
  readonly #connection: MysqlConnection;
  readonly #report: BatchReport;
  readonly #members: Member[] = [];
  readonly #cancelsBefore: number;
  #cutWaits: number;
  #end: (error?: Error) => void = ignore;
  #delivered = 0;
  /** How many members, from the first, are known to have met a clean session. */
  #trusted = Infinity;
  #isSwept = true;

  constructor(connection: MysqlConnection, report: BatchReport) {
    this.#connection = connection;
    this.#report = report;
    this.#cancelsBefore = connection.cancels;
    this.#cutWaits = connection.cutWaits;
    this.over = new Promise(
      (resolve, reject) => (this.#end = (error) => (error ? reject(error) : resolve())),
    );
  }

  send(requests: readonly QueryRequest[]): void {
    const { session, wire, queue } = this.#connection.parts;
    const members = this.#members;
    // A cleaning may have dropped statements since the pool asked. Members that are left out run alone.
    requests.forEach((request, at) => {
      if (accepts(this.#connection, request)) members.push({ at, request, deliver: undefined });
    });
    if (members.length === 0) return this.#end();
    if (!session.neverCleans && session.sweeps) [this.#trusted, this.#isSwept] = [1, false];

    members.forEach((member, index) => {
      const { request } = member;
      const done: Callback = (error, result, fields) => this.#answer(member, error, result, fields);
      try {
        const call = request.inCaller(() => callFor(wire, request, request[BOUND], done));
        if (call !== undefined) queue.overlap(call);
      } catch (error) {
        done(error as Error);
      }
      session.separate(index === members.length - 1, (wasClean) => this.#swept(wasClean));
    });
  }

  #swept(wasClean: boolean): void {
    const { habits } = this.#connection.parts;
    if (this.#connection.status() === 'dead') return this.#end(connectionLost());
    if (wasClean) this.#trusted = Infinity;
    else for (const { request } of this.#members) habits.leavesNoTrace.set(request.statement, false);
    this.#isSwept = true;
    this.#deliver();
  }

  #answer(member: Member, error: Error | null, result: unknown, fields: unknown): void {
    const { at, request } = member;
    const connection = this.#connection;
    if (error && (classify(error) === 'lost' || connection.status() === 'dead')) {
      connection.noteFailure(error);
      return this.#end(error);
    }
    const wasWoken = !error && connection.cutWaits > this.#cutWaits;
    this.#cutWaits = connection.cutWaits;
    if (wasWoken) connection.parts.habits.waiting.add(request.statement);
    if (wasWoken) member.deliver = () => this.#report.failed(at, cutShort());
    else if (!error) member.deliver = () => this.#report.succeeded(at, toResult(request, result, fields));
    // The pool's own cancel has rolled it back, so it may run again.
    else if (errno(error) === INTERRUPTED && connection.cancels > this.#cancelsBefore)
      member.deliver = ignore;
    else member.deliver = () => this.#report.failed(at, error);
    this.#deliver();
  }

  #deliver(): void {
    for (let member; (member = this.#members[this.#delivered])?.deliver; this.#delivered++) {
      if (this.#delivered < this.#trusted || member.deliver === ignore) member.deliver();
      else if (this.#isSwept) this.#report.failed(member.at, sharedChange());
      else return;
    }
    if (this.#isSwept && this.#delivered === this.#members.length) this.#end();
  }
}

/** Such a read is not rolled back, so it cannot be run again. */
function cutShort(): Error {
  return new PoolError(
    'POOL_SESSION_STATEMENT',
    'mysql2: a view held up a batch of reads in SLEEP() or GET_LOCK(), and the pool cut that wait short. ' +
      'This read goes alone from now on, so run it again. To avoid this, set readBatching: false.',
  );
}

/** The read has run, and may have written through a view, so it cannot be run again. */
function sharedChange(): Error {
  return new PoolError(
    'POOL_SESSION_STATEMENT',
    'mysql2: a view changed the session in a batch of reads, and this one may have seen that. These reads go ' +
      'alone from now on, so run it again. To avoid this, set readBatching: false.',
  );
}
