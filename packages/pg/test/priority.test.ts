import { sharedDatabase } from '@pool/testbed';
import { expect, it, vi } from 'vitest';
import { open, value } from './setup.js';

it('answers web requests while 40 jobs of low priority are stuck, and then finishes every job', async () => {
  const url = await sharedDatabase('postgres');
  const pool = open(url, { max: 10 });
  const blocker = await open(url).acquire();
  await blocker.query('select pg_advisory_lock(40)');
  let done = 0;
  const job = () => pool.query('select pg_advisory_xact_lock_shared(40)', [], { priority: 'low' });
  const jobs = Array.from({ length: 40 }, () => job().then(() => done++));
  await vi.waitFor(() => expect(pool.stats()).toMatchObject({ activeLow: 7, waitingLow: 33 }), 20_000);

  const ids = Array.from({ length: 200 }, (_, id) => id);
  expect(await Promise.all(ids.map((id) => value(pool, 'select $1::int', [id])))).toEqual(ids);
  expect([done, pool.stats().activeLow]).toEqual([0, 7]);

  // Requests now keep every connection busy, and the jobs still get their turns.
  const requests = Array.from({ length: 30 }, async () => {
    while (done < 40) await pool.query('select pg_sleep(0.005)');
  });
  blocker.release();
  await Promise.all([...jobs, ...requests]);
  expect(done).toBe(40);
});
