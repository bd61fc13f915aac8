import type { Driver } from './driver.js';
import { borrowAhead } from './health.js';
import { LAYERS, type Pool } from './pool.js';
import type { Lease } from './session/queryable.js';
import type { Clock } from './time/clock.js';
import { bounded } from './time/deadline.js';

/** What a layer on top of several pools needs of each, beyond the public API. */
export interface PoolInternals {
  readonly driver: Driver<unknown, unknown>;
  readonly clock: Clock;
  /** Runs the driver's own statements on a connection, ahead of the queue. They must leave the session alone. */
  ask<T>(work: (connection: unknown, signal: AbortSignal) => Promise<T>, timeoutMs: number): Promise<T>;
  /** The physical connection of a lease that has not ended. */
  connectionOf(lease: Lease): unknown;
  /** The listener runs when any statement has ended, before its caller hears of that. Gives its removal. */
  onAcknowledged(listener: () => void): () => void;
  /** Also true for work that has outlived its ambient transaction. */
  inAmbientTransaction(): boolean;
  /** Fails the callers that wait for a connection. */
  rejectWaiting(error: Error): void;
}

export function internalsOf(pool: Pool): PoolInternals {
  const layers = pool[LAYERS]();
  const { calls, connections, context, env } = layers;
  const { clock, driver } = env;
  return {
    driver,
    clock,
    ask: (work, timeoutMs) =>
      bounded(clock, timeoutMs, 'the question', (signal) =>
        borrowAhead(layers, signal, async (entry) => {
          // It has a deadline of its own: a caller in a hurry is no reason to lose the connection.
          const question = (own: AbortSignal) => work(entry.connection, own);
          try {
            const answer = await bounded(clock, env.config.validationTimeoutMs, 'the question', question);
            entry.answered(clock.now());
            return answer;
          } catch (error) {
            const status = driver.status?.read(entry.connection);
            if (status === 'busy' || connections.faults.isLost(entry, error))
              connections.faults.lost(entry, error);
            throw error;
          }
        }),
      ),
    connectionOf: (lease) => layers.entryOf(lease).connection,
    onAcknowledged(listener) {
      context.answerListeners.add(listener);
      return () => void context.answerListeners.delete(listener);
    },
    inAmbientTransaction: () => calls.ambientFrame() !== undefined,
    rejectWaiting: (error) => connections.line.rejectAll(() => error),
  };
}
