import { EventEmitter } from 'node:events';
import type { ClientBase } from 'pg';
import type { PoolOptions } from '@pool/core';
import type { Work } from '../measure/load.js';
import { CONNECTIONS as max, OURS } from '../scenario.js';

const create = () => Promise.resolve({});
const destroy = () => Promise.resolve();

export async function poolWithoutIo(options?: PoolOptions) {
  const { createPool } = await import('@pool/core');
  return createPool({ name: 'no-io', connect: create, validate: destroy, close: destroy }, options);
}

export function cycle<T>(start: () => PromiseLike<T>, finish: (resource: T) => unknown): Work<T> {
  return { start, finish, sampleEvery: 1009 };
}

class IdleClient extends EventEmitter {
  _queryable = true;

  connect(done: () => void): void {
    process.nextTick(done);
  }
}

async function pgPool() {
  const { default: pg } = await import('pg');
  const Client = IdleClient as unknown as new () => ClientBase;
  const pool = new pg.Pool({ Client, max, connectionTimeoutMillis: 0, idleTimeoutMillis: 0 });
  return cycle(
    () => pool.connect(),
    (client) => client.release(),
  );
}

async function genericPool() {
  const { createPool } = await import('generic-pool');
  const pool = createPool({ create, destroy }, { max });
  return cycle(
    () => pool.acquire(),
    (resource) => pool.release(resource),
  );
}

async function lightningPool() {
  const { Pool } = await import('lightning-pool');
  const pool = new Pool(
    { create, destroy },
    { max, maxQueue: 1e6, validation: false, acquireTimeoutMillis: 0 },
  );
  return cycle(
    () => pool.acquire(),
    (resource) => pool.release(resource),
  );
}

/** Acquire and release on each pool. Rivals have their timeouts off, but for tarn and sequelize-pool, which cannot. */
export const CYCLES: Record<string, () => Promise<Work>> = {
  async [OURS]() {
    const pool = await poolWithoutIo();
    return cycle(
      () => pool.acquire(),
      (lease) => lease.release(),
    );
  },
  'pg-pool': pgPool,
  'generic-pool': genericPool,
  'lightning-pool': lightningPool,
  async 'sequelize-pool'() {
    const { Pool } = await import('sequelize-pool');
    const pool = new Pool({ create, destroy, validate: () => true, min: 0, max });
    return cycle(
      () => pool.acquire(),
      (resource) => pool.release(resource),
    );
  },
  async tarn() {
    const { Pool } = await import('tarn');
    const pool = new Pool({ create, destroy, min: 0, max });
    return cycle(
      () => pool.acquire().promise,
      (resource) => pool.release(resource),
    );
  },
};
