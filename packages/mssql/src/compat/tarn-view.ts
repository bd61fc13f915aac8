import { PoolError, type Pool } from '@pool/core';
import { words } from '@pool/core/adapter';
import type mssql from 'mssql';

const UNSUPPORTED = words('acquire release check destroy on removeListener removeAllListeners isEmpty');

/** Stands in for `pool.pool`, whose counters monitoring code reads, and whose limits programs assign to. */
export function tarnView(pool: () => Pick<Pool, 'stats' | 'configure'>): mssql.ConnectionPool['pool'] {
  const stats = () => pool().stats();
  const refuse = (name: string) => () => {
    throw new PoolError('POOL_UNSUPPORTED', `mssql: there is no tarn pool for pool.${name}(). Use corePool.`);
  };
  return {
    ...Object.fromEntries(UNSUPPORTED.map((name) => [name, refuse(name)])),
    get max() {
      return stats().max;
    },
    set max(max: number) {
      pool().configure({ max });
    },
    numUsed: () => stats().active,
    // A connection that is being cleaned or probed is nobody's.
    numFree: () => stats().total - stats().active,
    numPendingAcquires: () => stats().waiting,
    numPendingCreates: () => stats().connecting,
    numPendingValidations: () => 0,
  } as unknown as mssql.ConnectionPool['pool'];
}
