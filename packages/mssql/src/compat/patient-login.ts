import { setTimeout } from 'node:timers/promises';
import type { Driver } from '@pool/core';
import type mssql from 'mssql';
import { isTransient } from '../errors.js';

/** mssql's and tedious's defaults. */
const LOGIN_TIMEOUT_MS = 15_000;
const RETRY_INTERVAL_MS = 500;

/** A drop-in's callers get the first failure to connect, so transient ones are waited out within the attempt. */
export function withPatientLogin<C, H>(driver: Driver<C, H>, config: () => mssql.config): Driver<C, H> {
  return {
    ...driver,
    async connect(signal, context) {
      const { options = {}, connectionTimeout = LOGIN_TIMEOUT_MS } = config();
      const intervalMs = options.connectionRetryInterval ?? RETRY_INTERVAL_MS;
      const lastTry = performance.now() + (options.connectTimeout ?? connectionTimeout) - intervalMs;
      for (;;) {
        try {
          return await driver.connect(signal, context);
        } catch (error) {
          const tediousRetries = options.maxRetriesOnTransientErrors !== undefined;
          if (tediousRetries || !isTransient(error) || performance.now() > lastTry) throw error;
        }
        await setTimeout(intervalMs, undefined, { signal });
      }
    },
  };
}
