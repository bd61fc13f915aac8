import { errorField } from '../errors.js';
import type { Lease, Queryable } from '../session/queryable.js';
import { bounded } from '../time/deadline.js';
import type { Limits } from './limits.js';
import { ANSWER_TIMEOUT_MS } from './member.js';
import type { Route } from './router.js';

/** The replica did not take the read, and nothing that it did can have had an effect. */
export const DECLINED = Symbol('declined');

export interface Read<H, T> {
  readonly limits: Limits;
  /** Opens a transaction for `run`. A read that has it is the user's callback, and never runs twice. */
  readonly transaction?: <R>(lease: Lease<H>, work: (tx: Queryable<H>) => Promise<R>) => Promise<R>;
  run(on: Queryable<H>): Promise<T>;
}

/** Runs a read on the very connection that is known to be far enough: a pool's others may lead elsewhere. */
export async function readOnReplica<H, T>(route: Route<H>, read: Read<H, T>): Promise<T | typeof DECLINED> {
  const { replica } = route;
  const { signal, settings, priority, timeoutMs = Infinity } = read.limits();
  const patienceMs = Math.min(ANSWER_TIMEOUT_MS, timeoutMs / 2);
  const progress = { started: false };
  const run = (on: Queryable<H>) => {
    if (!progress.started) replica.reads++;
    progress.started = true;
    return read.run(on);
  };
  let lease: Lease<H> | undefined;
  try {
    const held = (lease = await replica.pool.acquire({ signal, settings, priority, timeoutMs: patienceMs }));
    if (replica.isShared(held)) {
      // Only a transaction holds the question and the read on one server.
      const checked = async (tx: Queryable<H>) =>
        (await confirm(route, held, patienceMs)) ? run(tx) : DECLINED;
      const own = { signal, timeoutMs: read.limits().timeoutMs };
      return await (read.transaction?.(held, checked) ?? held.transaction(checked, own));
    }
    if (!replica.knows(held)) await ask(route, held, patienceMs);
    if (!(replica.knows(held) && replica.has(route.positions))) return DECLINED;
    return await (read.transaction?.(held, run) ?? run(held));
  } catch (error) {
    const kind = replica.internals.driver.errors?.classify(error);
    const isLost = kind === 'lost' || errorField(error, 'code') === 'POOL_CONNECTION_LOST';
    if (isLost) replica.failed(error);
    if (signal?.aborted) throw error;
    if (!progress.started) {
      void replica.refresh();
      return DECLINED;
    }
    // A read-only server cannot have stored anything. A conflict there is a read cancelled by replay.
    const isHarmless = read.transaction === undefined && replica.answer?.readOnly === true;
    if (isHarmless && (isLost || kind === 'conflict')) return DECLINED;
    throw error;
  } finally {
    lease?.release();
    replica.load--;
  }
}

async function ask<H>({ replica }: Route<H>, lease: Lease<H>, timeoutMs: number) {
  try {
    const { clock } = replica.internals;
    return await bounded(clock, timeoutMs, "A replica's position", (signal) => replica.readOn(lease, signal));
  } catch (error) {
    lease.evict();
    throw error;
  }
}

/** The transaction's snapshot may be older than this answer, so an earlier one must show the positions too. */
async function confirm<H>(route: Route<H>, lease: Lease<H>, timeoutMs: number): Promise<boolean> {
  const { replica, positions } = route;
  if (positions.length === 0) return true;
  const server = replica.has(positions) ? replica.answer?.server : undefined;
  const answer = await ask(route, lease, timeoutMs);
  return answer.server === server && replica.answer?.server === server && replica.has(positions);
}
