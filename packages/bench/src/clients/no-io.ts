import { EventEmitter } from 'node:events';
import type { ClientBase } from 'pg';
import type { PoolOptions } from '@pool/core';
import type { Work } from '../measure/load.js';
import { CONNECTIONS as max, OURS } from '../scenario.js';

const TIMEOUT_MS = 30_000;
const create = () => Promise.resolve({});
const destroy = () => Promise.resolve();

export async function poolWithoutIo(options?: PoolOptions) {
  const { createPool } = await import('@pool/core');
  return createPool({ name: 'no-io', connect: create, validate: destroy, close: destroy }, options);
}

function cycle<T>(start: () => PromiseLike<T>, finish: (resource: T) => unknown): Work<T> {
  return { start, finish, sampleEvery: 1009 };
}

class IdleClient extends EventEmitter {
  _queryable = true;

  connect(done: () => void): void {
    process.nextTick(done);
  }
}

async function pgPool(timeoutMs: number) {
  const { default: pg } = await import('pg');
  const Client = IdleClient as unknown as new () => ClientBase;
  const pool = new pg.Pool({ Client, max, connectionTimeoutMillis: timeoutMs, idleTimeoutMillis: timeoutMs });
  return cycle(
    () => pool.connect(),
    (client) => client.release(),
  );
}

async function genericPool(timeoutMs: number) {
  const { createPool } = await import('generic-pool');
  const timeouts = timeoutMs ? { acquireTimeoutMillis: timeoutMs, evictionRunIntervalMillis: 1000 } : {};
  const pool = createPool({ create, destroy }, { max, ...timeouts });
  return cycle(
    () => pool.acquire(),
    (resource) => pool.release(resource),
  );
}

async function lightningPool(timeoutMs: number) {
  const { Pool } = await import('lightning-pool');
  const pool = new Pool(
    { create, destroy },
    { max, maxQueue: 1e6, validation: false, acquireTimeoutMillis: timeoutMs },
  );
  return cycle(
    () => pool.acquire(),
    (resource) => pool.release(resource),
  );
}

/** Acquire and release on each pool. tarn and sequelize-pool cannot switch their timeouts off. */
export const CYCLES: Record<string, () => Promise<Work>> = {
  async [OURS]() {
    const pool = await poolWithoutIo();
    return cycle(
      () => pool.acquire(),
      (lease) => lease.release(),
    );
  },
  'pg-pool (timeouts)': () => pgPool(TIMEOUT_MS),
  'pg-pool (fastest)': () => pgPool(0),
  'generic-pool (timeouts)': () => genericPool(TIMEOUT_MS),
  'generic-pool (fastest)': () => genericPool(0),
  'lightning-pool (timeouts)': () => lightningPool(TIMEOUT_MS),
  'lightning-pool (fastest)': () => lightningPool(0),
  async 'sequelize-pool (timeouts)'() {
    const { Pool } = await import('sequelize-pool');
    const pool = new Pool({ create, destroy, validate: () => true, min: 0, max });
    return cycle(
      () => pool.acquire(),
      (resource) => pool.release(resource),
    );
  },
  async 'tarn (timeouts)'() {
    const { Pool } = await import('tarn');
    const pool = new Pool({ create, destroy, min: 0, max });
    return cycle(
      () => pool.acquire().promise,
      (resource) => pool.release(resource),
    );
  },
};
