import type { SessionSettings } from '../driver.js';
import { ignore } from '../errors.js';
import type { TransactionOptions } from '../options.js';
import { backoffMs } from '../time/backoff.js';
import { sleep } from '../time/deadline.js';
import type { ActiveBorrow, BorrowFrame } from './borrow.js';
import { Frame, runTracked } from './frame.js';
import { isExceeded, limitsOf, throwIfExceeded, type Limits } from './limits.js';
import { Request } from './request.js';
import { mergeSettings } from './settings.js';
import { doomIfOthersWrote, markStart } from './shared-savepoints.js';
import { passTurn, waitForTurn } from './transaction-turns.js';

/** One call of `transaction()`. */
export interface TransactionCall {
  readonly options: TransactionOptions;
  readonly limits: Limits | undefined;
  readonly settings: SessionSettings | undefined;
  /** The frame that it was called in, or through. */
  readonly caller: BorrowFrame | undefined;
  /** The async context has shown where it was called. Otherwise it may come from deeper than `caller`. */
  readonly knowsCaller: boolean;
  /** Given if the borrow ends with this call: sends the COMMIT and hands the connection on, or declines. */
  readonly commitAndHandOver?: (request: Request) => Promise<unknown> | undefined;
}

interface Script {
  readonly begin: readonly string[];
  readonly commit: string | undefined;
  readonly rollback: readonly string[];
}

const RETRY_MS = { first: 5, cap: 200 };

export async function transact<T>(
  borrow: ActiveBorrow,
  work: (frame: BorrowFrame) => Promise<T> | T,
  call: TransactionCall,
): Promise<T> {
  const { caller, options } = call;
  const { clock } = borrow.context.env;
  for (let failures = 1; ; failures++) {
    let frame: BorrowFrame | undefined;
    try {
      // No await may come between seeing that it is this call's turn and taking it.
      while (borrow.frame !== caller && caller?.open !== false)
        await waitForTurn(borrow, caller, call.knowsCaller || failures > 1, call.limits);
      if (caller?.open === false)
        throw borrow.context.misuse('the outer transaction has ended. Await all of its work inside it.');
      frame = borrow.frame = openFrame(borrow, call);
      return await attempt(borrow, frame, work, call);
    } catch (error) {
      const mayRetry = failures <= (options.retries ?? 0) && caller === undefined;
      if (!mayRetry || !isConflict(borrow, error)) throw error;
    } finally {
      if (frame !== undefined && borrow.frame === frame) borrow.frame = caller;
      passTurn(borrow, caller);
    }
    await sleep(clock, backoffMs(failures, RETRY_MS.first, RETRY_MS.cap, clock.random()));
  }
}

function openFrame(borrow: ActiveBorrow, call: TransactionCall): BorrowFrame {
  const { caller, options } = call;
  const frame = new Frame(borrow, caller);
  frame.limits = call.limits;
  frame.settings = call.settings;
  const { givenSettings } = caller ?? borrow;
  frame.givenSettings = options.settings
    ? mergeSettings(borrow.context.env, givenSettings, options.settings)
    : givenSettings;
  if (options.ambient) frame.ambientIn = borrow.context;
  frame.isRehearsal ||= options.rollback === true;
  frame.isTracked ||= call.knowsCaller || options.ambient === true;
  return frame;
}

async function attempt<T>(
  borrow: ActiveBorrow,
  frame: BorrowFrame,
  work: (frame: BorrowFrame) => Promise<T> | T,
  call: TransactionCall,
): Promise<T> {
  const { session } = borrow;
  if (borrow.isUnsettled()) await borrow.settled(frame.limits);
  const nested = frame.outer !== undefined || session.inTransaction();
  const script = nested ? savepointScript(frame, call.options) : transactionScript(borrow, call.options);
  if (!nested) borrow.failure = borrow.doomed = undefined;
  let result: T;
  let begun = !nested;
  try {
    if (nested && !session.inTransaction()) throw endedEarly(borrow);
    if (nested || !deferBegin(frame, script.begin))
      for (const text of script.begin) await send(frame, text, frame.limits, markStart);
    frame.open = begun = true;
    result = await (frame.isTracked ? runTracked(frame, () => work(frame)) : work(frame));
    // Statements that were not awaited still belong to the transaction.
    if (borrow.isUnsettled()) await borrow.settled(frame.limits);
    frame.open = false;
    checkIntact(frame, call.options);
  } catch (error) {
    frame.open = false;
    if (begun) await undo(frame, script);
    throw error;
  }
  if (call.options.rollback) await undo(frame, script);
  else if (script.commit !== undefined) await commit(frame, script, script.commit, nested ? undefined : call);
  return result;
}

/** Has the driver send BEGIN together with the first statement, if it can. */
function deferBegin({ borrow, limits }: BorrowFrame, statements: readonly string[]): boolean {
  const { context, session } = borrow;
  if (borrow.ended || borrow.status() !== 'idle') return false;
  if (limits !== undefined) throwIfExceeded(context.env, limits);
  if (context.queries.pipelining?.begin(session.entry.connection, statements) !== true) return false;
  for (const text of statements) session.noteStatement(context.texts.lookUp(text));
  borrow.deferredBegin = statements;
  return true;
}

/** `call` is missing for a savepoint. */
async function commit(
  frame: BorrowFrame,
  script: Script,
  text: string,
  call?: TransactionCall,
): Promise<void> {
  const { borrow } = frame;
  const { env, pool } = borrow.context;
  const request = requestFor(frame, text);
  const isLast = call?.commitAndHandOver !== undefined && !call.options.retries;
  request.resetFollows = isLast && env.config.sessionReset !== 'never';
  // A COMMIT with limits may have to be cancelled, which must not hit the next borrower.
  const handedOver = isLast && frame.limits === undefined ? call.commitAndHandOver(request) : undefined;
  try {
    await (handedOver ?? borrow.run(request, frame.limits));
  } catch (error) {
    const wasAnswered = env.driver.errors !== undefined && (handedOver !== undefined || !borrow.isWorking());
    const isUnknown = call !== undefined && (!wasAnswered || pool.faults.isLost(borrow.session.entry, error));
    await undo(frame, script);
    if (!isUnknown) throw error;
    const message = 'no answer came to COMMIT, so the transaction may or may not have been committed.';
    throw env.error('POOL_COMMIT_UNKNOWN', message, error);
  }
}

function transactionScript({ context }: ActiveBorrow, options: TransactionOptions): Script {
  const { dialect } = context.queries;
  return { begin: dialect.begin(options), commit: dialect.commit, rollback: [dialect.rollback] };
}

function savepointScript(frame: BorrowFrame, options: TransactionOptions): Script {
  const { context } = frame.borrow;
  // Code under test asks for these as it does in production.
  if ((options.isolation ?? options.readOnly ?? options.retries) !== undefined && !frame.outer?.isRehearsal) {
    throw context.misuse(
      'a nested transaction is a savepoint; isolation, readOnly and retries belong to the outermost.',
    );
  }
  const { dialect } = context.queries;
  const name = `pool_savepoint_${frame.depth}`;
  const release = dialect.releaseSavepoint(name);
  return {
    begin: [dialect.savepoint(name)],
    commit: release,
    rollback: [dialect.rollbackToSavepoint(name), ...(release ? [release] : [])],
  };
}

function requestFor({ borrow, settings }: BorrowFrame, text: string): Request {
  const request = new Request(borrow.context, text);
  request.settings = settings;
  return request;
}

async function send(
  frame: BorrowFrame,
  text: string,
  limits: Limits | undefined,
  onSend?: (frame: BorrowFrame) => void,
): Promise<void> {
  const request = requestFor(frame, text);
  request.onSend = () => onSend?.(frame);
  await frame.borrow.run(request, limits);
}

/** Throws while it is still certain that nothing has been committed. */
function checkIntact(frame: BorrowFrame, { rollback }: TransactionOptions): void {
  const { borrow } = frame;
  const { context } = borrow;
  const status = borrow.status();
  if (borrow.ended) throw borrow.refusal();
  if (frame.limits !== undefined) throwIfExceeded(context.env, frame.limits);
  if (status === 'dead' && borrow.behindCommit === undefined) throw borrow.connectionLost();
  if (borrow.frame !== frame)
    throw context.misuse('a nested transaction was still open. Await it inside the outer one.');
  if (status === 'streaming')
    throw context.misuse('a cursor or stream was still open at the end of the transaction.');
  if (borrow.doomed !== undefined) throw borrow.doomed;
  if (!rollback && (status === 'failed' || (status === 'idle' && borrow.failure !== undefined)))
    throw borrow.rolledBack();
  if (rollback && status === 'idle' && borrow.failure === undefined)
    throw context.misuse(
      'a statement, such as DDL on MySQL, has committed the transaction that was to be rolled back.',
    );
}

function endedEarly(borrow: ActiveBorrow): Error {
  if (borrow.status() === 'dead') return borrow.connectionLost();
  if (borrow.failure !== undefined) return borrow.rolledBack();
  return borrow.context.misuse('the outer transaction is no longer open, or is busy with a stream.');
}

/** Rolls back. If that fails the connection is closed, which rolls back too. */
async function undo(frame: BorrowFrame, script: Script): Promise<void> {
  const { borrow } = frame;
  const { env, pool } = borrow.context;
  const stillOpen = (inner: BorrowFrame | undefined): boolean =>
    inner !== undefined && (inner === frame || stillOpen(inner.outer));
  if (borrow.ended || borrow.status() === 'dead' || !stillOpen(borrow.frame)) return;
  for (let inner = borrow.frame; inner !== frame && inner !== undefined; inner = inner.outer)
    inner.open = false;
  borrow.frame = frame;
  // The release, which comes next, rolls back once the previous borrower's COMMIT is out of the way.
  if (borrow.behindCommit !== undefined && frame.outer === undefined) return;
  if (borrow.status() === 'streaming') {
    pool.closer.close(borrow.session.entry, 'released-busy');
    return;
  }

  const limits = limitsOf({ timeoutMs: env.config.validationTimeoutMs }, env.clock.now());
  const sending = script.rollback.map((text, at) =>
    send(frame, text, limits, at === 0 ? doomIfOthersWrote : undefined),
  );
  const undone = Promise.all(sending).then(
    () => void (borrow.failure = undefined),
    async (error: unknown) => {
      // There is nothing to roll back if the server has done it already.
      await borrow.settled(limits).catch(ignore);
      if (borrow.status() !== 'idle' && !borrow.ended)
        pool.closer.close(borrow.session.entry, 'reset-failed', error);
    },
  );
  // A caller that gave up waits neither for the rollback nor for a cancel that it is queued behind.
  if (frame.limits !== undefined && isExceeded(env, frame.limits) && !borrow.runner.interrupted) {
    borrow.runner.interrupted = true;
    borrow.noteCutOff();
  }
  if (!borrow.runner.interrupted) await undone;
}

function isConflict({ context }: ActiveBorrow, error: unknown): boolean {
  const { errors } = context.env.driver;
  const cause = (error as { cause?: unknown } | null | undefined)?.cause;
  return (
    errors?.classify(error) === 'conflict' || (cause !== undefined && errors?.classify(cause) === 'conflict')
  );
}
