import { PoolError, type PoolStats } from '@pool/core';
import { words } from '@pool/core/adapter';
import type mssql from 'mssql';

const UNSUPPORTED = words('acquire release check destroy on removeListener removeAllListeners isEmpty');

/** Stands in for `pool.pool`, whose counters monitoring code reads. */
export function tarnView(stats: () => PoolStats): mssql.ConnectionPool['pool'] {
  const refuse = (name: string) => () => {
    throw new PoolError('POOL_UNSUPPORTED', `mssql: there is no tarn pool for pool.${name}(). Use corePool.`);
  };
  return {
    ...Object.fromEntries(UNSUPPORTED.map((name) => [name, refuse(name)])),
    numUsed: () => stats().active,
    // A connection that is being cleaned or probed is nobody's.
    numFree: () => stats().total - stats().active,
    numPendingAcquires: () => stats().waiting,
    numPendingCreates: () => stats().connecting,
    numPendingValidations: () => 0,
  } as unknown as mssql.ConnectionPool['pool'];
}
