import { performance } from 'node:perf_hooks';
import type { BatchOutcome, QueryRequest, QueryResult } from '@pool/core';
import { classify } from './errors.js';
import { send, toResult } from './query.js';
import type { Session } from './session.js';

/** The statements around a batch, for the session as it was in `epoch`. */
interface Fence {
  readonly epoch: number;
  readonly enter: string;
  readonly leave: string;
  readonly limitMs: number;
}

const fences = new WeakMap<Session, Fence>();

/**
 * One write: make the session read-only and limit its statements, the reads, and undo both. No transaction
 * is opened, so each read has its own snapshot and gives up its locks, as it would alone.
 */
export async function batch(
  session: Session,
  requests: readonly QueryRequest[],
  limitMs: number,
): Promise<BatchOutcome> {
  let fence = fences.get(session);
  try {
    if (fence?.epoch !== session.epoch) {
      const isFirst = fence === undefined;
      fence = await makeFence(session, limitMs);
      // Reads are sent before the fence is confirmed, so a server or proxy must first show that it takes it.
      if (isFirst) await session.run(fence.enter).then(() => runFenced(session, [], fence as Fence));
      fences.set(session, fence);
    }
  } catch (error) {
    if (session.state() === 'dead' || classify(error) === 'lost') throw error;
    return { failedAt: 0 };
  }
  return await runFenced(session, requests, fence);
}

async function makeFence(session: Session, limitMs: number): Promise<Fence> {
  const { epoch } = session;
  const mariadb = session.wire.mariadbVersion;
  const readOnly =
    mariadb !== undefined && /^(10\.|11\.0\.)/.test(mariadb) ? 'tx_read_only' : 'transaction_read_only';
  const [timer, unitMs] = mariadb === undefined ? ['max_execution_time', 1] : ['max_statement_time', 1000];
  const startedAt = performance.now();
  const [[wasReadOnly, oldLimit] = []] = await session.run(`select @@${readOnly} + 0, @@${timer}`);
  // The limit is also checked from this side, where it includes the round trip.
  const allowedMs = Math.ceil(limitMs + performance.now() - startedAt);
  const limit = Math.min(allowedMs / unitMs, Number(oldLimit) || Infinity);
  return {
    epoch,
    enter: `set session ${readOnly} = 1, ${timer} = ${limit}`,
    leave: `set session ${readOnly} = ${Number(wasReadOnly)}, ${timer} = ${Number(oldLimit)}`,
    limitMs: allowedMs,
  };
}

function runFenced(session: Session, requests: readonly QueryRequest[], fence: Fence): Promise<BatchOutcome> {
  return new Promise((resolve, reject) => {
    const results = new Array<QueryResult>(requests.length);
    const startedAt = performance.now();
    let failedAt: number | undefined;
    let fenced = true;
    let answeredAt = startedAt;
    let slowest = 0;
    let slowestMs = 0;

    const add = (request: QueryRequest, at: number) =>
      send(session, request, (error, result, fields) => {
        if (error) failedAt ??= at;
        else results[at] = toResult(request, result, fields);
        const now = performance.now();
        if (now - answeredAt > slowestMs) [slowest, slowestMs] = [at, now - answeredAt];
        answeredAt = now;
      });
    const finish = (error: Error | null) => {
      if (error) {
        // The session may still be read-only.
        session.destroy();
        reject(error);
        return;
      }
      // A SLEEP that the limit cuts short gives a wrong value and no error.
      if (fenced && answeredAt - startedAt >= fence.limitMs) failedAt ??= slowest;
      resolve(failedAt === undefined ? results : { failedAt });
    };

    session.wire.together(() => {
      session.send(fence.enter, (error) => (fenced = !error));
      requests.forEach((request, at) => {
        try {
          add(request, at);
        } catch {
          failedAt ??= at;
        }
      });
      session.send(fence.leave, finish);
    });
  });
}
