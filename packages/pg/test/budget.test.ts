import { createBudget, createPool } from '@pool/core';
import { adminQuery, sharedDatabase } from '@pool/testbed';
import { randomUUID } from 'node:crypto';
import { expect, it, onTestFinished } from 'vitest';
import { pgDriver } from '../src/index.js';
import { value } from './setup.js';

it(
  'serves 1,000 pools on a budget of 50, where the server allows just 50',
  { timeout: 180_000 },
  async () => {
    const admin = await sharedDatabase('postgres');
    const role = `tenants_${randomUUID().slice(0, 8)}`;
    await adminQuery(admin, `create role ${role} login password 'secret' connection limit 50`);
    const url = Object.assign(new URL(admin), { username: role, password: 'secret' }).href;
    const budget = createBudget({ max: 50 });
    const options = { budget, acquireTimeoutMs: 150_000, connectTimeoutMs: 60_000 };
    const pools = Array.from({ length: 1000 }, () => createPool(pgDriver(url), options));
    const closeAll = () => Promise.all(pools.map((pool) => pool.close({ timeoutMs: 5000 })));
    onTestFinished(() => closeAll().then(() => adminQuery(admin, `drop role ${role}`)));
    const refusals = [];
    for (const pool of pools) pool.on('connectFailed', ({ error }) => refusals.push(error.message));

    const answers = Promise.all(pools.map((pool, at) => value(pool, 'select $1::int', [at])));
    expect(budget.stats()).toEqual({ max: 50, used: 50, waitingPools: 950 });
    expect(await answers).toEqual(pools.map((_, at) => at));
    expect(refusals).toEqual([]);
    await closeAll();
    expect(budget.stats()).toEqual({ max: 50, used: 0, waitingPools: 0 });
  },
);
