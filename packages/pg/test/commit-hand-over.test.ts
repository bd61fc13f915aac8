import { adminQuery, sharedDatabase } from '@pool/testbed';
import { expect, it, vi } from 'vitest';
import { open, value } from './setup.js';

it("a transaction on the driver's own API gets away from another's COMMIT that hangs", async () => {
  const url = await sharedDatabase('postgres');
  await adminQuery(
    url,
    `create table gated (n int); create table free (n int);
    create function gate() returns trigger language plpgsql as $$ begin
      perform pg_advisory_xact_lock(41); return null; end $$;
    create constraint trigger gate after insert on gated initially deferred for each row execute function gate()`,
  );
  const pool = open(url, { max: 2 });
  const blocker = await pool.acquire();
  const gate = await open(url).acquire();
  await gate.query('select pg_advisory_lock(41)');

  const first = pool.transaction((tx) => tx.query('insert into gated values (1)'));
  const work = vi.fn((tx) => tx.connection.query('insert into free values ($1)', [2]));
  const second = pool.transaction(work);
  await vi.waitFor(() => expect(work).toHaveBeenCalled(), 20_000);
  blocker.release();
  expect((await second).rowCount).toBe(1);
  gate.release();
  await first;
  expect(await value(pool, 'select array(select n from gated union all select n from free)')).toEqual([1, 2]);
});
