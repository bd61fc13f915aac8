import { ignore } from '../errors.js';
import type { TransactionOptions } from '../options.js';
import { sleep } from '../time/deadline.js';
import { backoffMs } from '../upkeep/backoff.js';
import { limitsOf, throwIfExceeded, isExceeded, type Limits } from './limits.js';
import { Request } from './request.js';
import type { Session } from './session.js';

/** One run of a `transaction()` callback: a transaction, or a savepoint in one. */
export interface Frame {
  readonly outer: Frame | undefined;
  readonly depth: number;
  readonly limits: Limits | undefined;
  /** True while its callback runs. */
  open: boolean;
  /** Calls that were made beside this one, and wait for its end. */
  readonly followers: (() => void)[];
}

interface Script {
  readonly begin: readonly string[];
  readonly commit: string | undefined;
  readonly rollback: readonly string[];
}

const RETRY_MS = { first: 5, cap: 200 };

export async function transact<T>(
  session: Session,
  work: (frame: Frame) => Promise<T> | T,
  options: TransactionOptions,
  limits: Limits | undefined,
  caller: Frame | undefined,
): Promise<T> {
  const { engine } = session;
  for (let failures = 1; ; failures++) {
    for (let other; (other = session.frame) && standsBeside(other, caller, failures > 1);) {
      if (other.open && failures === 1) {
        throw misuse(
          session,
          'another nested transaction is open. Nest through its own `tx`, or await it first.',
        );
      }
      const { followers } = other;
      await new Promise<void>((resolve) => followers.push(resolve));
    }
    if (caller?.open === false)
      throw misuse(session, 'the outer transaction has ended. Await all of its work inside it.');
    const outer = session.frame;
    const frame: Frame = { outer, depth: (outer?.depth ?? 0) + 1, limits, open: false, followers: [] };
    session.frame = frame;
    try {
      return await attempt(session, frame, work, options);
    } catch (error) {
      if (failures > (options.retries ?? 0) || !isConflict(session, error)) throw error;
    } finally {
      if (session.frame === frame) session.frame = outer;
      for (const follow of frame.followers) follow();
    }
    await sleep(engine.clock, backoffMs(failures, RETRY_MS.first, RETRY_MS.cap, engine.clock.random()));
  }
}

/** A call through a lease does not say where it was made, but it is not inside a callback that is not running. */
function standsBeside(other: Frame, caller: Frame | undefined, isRetry: boolean): boolean {
  return caller === undefined ? !other.open || isRetry : other !== caller && caller.open;
}

async function attempt<T>(
  session: Session,
  frame: Frame,
  work: (frame: Frame) => Promise<T> | T,
  options: TransactionOptions,
): Promise<T> {
  if (isUnsettled(session)) await session.settled(frame.limits);
  const nested = frame.outer !== undefined || session.inTransaction();
  const script = nested ? savepointScript(session, frame, options) : transactionScript(session, options);
  if (!nested) session.failure = undefined;
  let result: T;
  let begun = !nested;
  try {
    if (nested && !session.inTransaction()) throw endedEarly(session);
    for (const text of script.begin) await send(session, text, frame.limits);
    frame.open = begun = true;
    result = await work(frame);
    // Statements that were not awaited still belong to the transaction.
    if (isUnsettled(session)) await session.settled(frame.limits);
    frame.open = false;
    checkCommittable(session, frame);
  } catch (error) {
    frame.open = false;
    if (begun) await undo(session, frame, script);
    throw error;
  }
  try {
    if (script.commit !== undefined) await send(session, script.commit, frame.limits);
    return result;
  } catch (error) {
    const unknown = !nested && !isServersAnswer(session, error);
    await undo(session, frame, script);
    if (!unknown) throw error;
    const message = 'no answer came to COMMIT, so the transaction may or may not have been committed.';
    throw session.engine.error('POOL_COMMIT_UNKNOWN', message, error);
  }
}

function transactionScript(session: Session, options: TransactionOptions): Script {
  const { dialect } = session.engine.statements.capability();
  return { begin: dialect.begin(options), commit: dialect.commit, rollback: [dialect.rollback] };
}

function savepointScript(session: Session, frame: Frame, options: TransactionOptions): Script {
  if ((options.isolation ?? options.readOnly ?? options.retries) !== undefined) {
    throw misuse(
      session,
      'a nested transaction is a savepoint; isolation, readOnly and retries belong to the outermost.',
    );
  }
  const { dialect } = session.engine.statements.capability();
  const name = `pool_savepoint_${frame.depth}`;
  const commit = dialect.releaseSavepoint(name);
  return {
    begin: [dialect.savepoint(name)],
    commit,
    rollback: [dialect.rollbackToSavepoint(name), ...(commit ? [commit] : [])],
  };
}

function send(session: Session, text: string, limits: Limits | undefined): Promise<unknown> {
  return session.run(new Request(session.engine, text), limits);
}

function isUnsettled(session: Session): boolean {
  const state = session.state();
  return session.runner.busy || state === 'busy' || state === 'settling';
}

/** Throws while it is still certain that nothing has been committed. */
function checkCommittable(session: Session, frame: Frame): void {
  const state = session.state();
  if (session.ended) throw session.refusal();
  if (frame.limits !== undefined) throwIfExceeded(session.engine, frame.limits);
  if (state === 'dead') throw session.engine.connectionLost(session.entry);
  if (session.frame !== frame)
    throw misuse(session, 'a nested transaction was still open. Await it inside the outer one.');
  if (state === 'streaming')
    throw misuse(session, 'a cursor or stream was still open at the end of the transaction.');
  if (state === 'failed' || (state === 'idle' && session.failure !== undefined)) throw session.rolledBack();
}

function endedEarly(session: Session): Error {
  if (session.state() === 'dead') return session.engine.connectionLost(session.entry);
  return session.failure
    ? session.rolledBack()
    : misuse(session, 'the outer transaction is no longer open, or is busy with a stream.');
}

/** Rolls back. If that fails the connection is closed, which rolls back too. */
async function undo(session: Session, frame: Frame, script: Script): Promise<void> {
  const { clock, closer, settings } = session.engine;
  const stillOpen = (inner: Frame | undefined): boolean =>
    inner !== undefined && (inner === frame || stillOpen(inner.outer));
  if (session.ended || session.state() === 'dead' || !stillOpen(session.frame)) return;
  for (let inner = session.frame; inner !== frame && inner !== undefined; inner = inner.outer)
    inner.open = false;
  session.frame = frame;
  if (session.state() === 'streaming') {
    closer.close(session.entry, 'released-busy');
    return;
  }

  const limits = limitsOf({ timeoutMs: settings.validationTimeoutMs }, clock.now());
  const undone = Promise.all(script.rollback.map((text) => send(session, text, limits))).then(
    () => {
      session.failure = undefined;
    },
    (error: unknown) => {
      // There is nothing to roll back if the server has done it already.
      return session
        .settled(limits)
        .catch(ignore)
        .then(() => {
          if (session.state() !== 'idle' && !session.ended)
            closer.close(session.entry, 'reset-failed', error);
        });
    },
  );
  // A caller that gave up waits neither for the rollback nor for a cancel that it is queued behind.
  if (frame.limits !== undefined && isExceeded(session.engine, frame.limits))
    session.runner.interrupted = true;
  if (!session.runner.interrupted) await undone;
}

function isServersAnswer(session: Session, error: unknown): boolean {
  const { driver, faults } = session.engine;
  return driver.classify !== undefined && !session.isWorking() && !faults.isLost(session.entry, error);
}

function isConflict(session: Session, error: unknown): boolean {
  const { driver } = session.engine;
  const cause = (error as { cause?: unknown } | null | undefined)?.cause;
  return (
    driver.classify?.(error) === 'conflict' ||
    (cause !== undefined && driver.classify?.(cause) === 'conflict')
  );
}

function misuse(session: Session, message: string): Error {
  return session.engine.error('POOL_TRANSACTION_MISUSE', message);
}
