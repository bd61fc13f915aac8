import { adminQuery, sharedDatabase, startPostgres } from '@pool/testbed';
import pg from 'pg';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { inBatches, open, value } from './setup.js';
import { tap } from './tap.js';

let url;
beforeAll(async () => {
  url = await sharedDatabase('postgres');
  await adminQuery(
    url,
    `create table logged (message text); create sequence ids;
    create function log(text, text) returns void language plpgsql
      as $$ begin insert into logged values ($2); exception when others then null; end $$;
    create function look_and_meddle() returns text language plpgsql as $$
    declare
      seen text := concat_ws(' ', current_user, session_user, nullif(current_setting('app.x', true), ''),
        to_regclass('scratch'), (select count(*) from pg_cursors where is_holdable),
        (select count(*) from pg_listening_channels()),
        (select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()));
    begin
      begin seen := seen || lastval(); exception when object_not_in_prerequisite_state then null; end;
      create temp table scratch (n int);
      listen news;
      execute 'declare held cursor with hold for select 1';
      perform nextval('ids'), pg_advisory_lock_shared(1), set_config('app.x', 'set', false),
        set_config('session_authorization', 'pg_monitor', false), set_config('role', 'pg_read_all_stats', false);
      return seen;
    end $$;
    create view meddling as select look_and_meddle()`,
  );
});

it('shows a member nothing of the one before it', async () => {
  const pool = open(url, { max: 1 });
  const seen = await inBatches(pool, 30, () => value(pool, 'select * from meddling'));
  expect(new Set(seen)).toEqual(new Set(['postgres postgres 0 0 0']));
});

it('stores each write of a function that has the name of a built-in one, once', async () => {
  const pool = open(url, { max: 2 });
  let calls = 0;
  await inBatches(pool, 100, () => pool.query('select log($1, $2)', ['info', `m${calls++}`]));
  const counts = 'select count(*)::int as stored, count(distinct message)::int as different from logged';
  expect(await adminQuery(url, counts)).toEqual([{ stored: calls, different: calls }]);
});

it('gives each member its own transaction, settings and outcome', async () => {
  const pool = open(url, { max: 1 });
  const text = `select 6 / $1::int as n, now()::text as at, current_user as role,
    coalesce(current_setting('app.tenant', true), '') as tenant`;
  const settingsOf = (at) =>
    [undefined, { 'app.tenant': at }, { role: 'pg_monitor' }, { role: 'nobody' }][at % 4];
  const outcomes = await inBatches(pool, 60, (at) =>
    pool.query(text, [at % 5 === 0 ? 0 : 1], { settings: settingsOf(at) }).then(
      ({ rows: [{ role, tenant }] }) => `${role} ${tenant}`,
      (error) => error.code,
    ),
  );
  const expected = (at) => {
    if (at % 4 === 3) return '22023';
    return at % 5 === 0 ? '22012' : ['postgres ', `postgres ${at}`, 'pg_monitor '][at % 4];
  };
  expect(outcomes).toEqual(outcomes.map((_, at) => expected(at)));
  expect(pool.stats().created).toBe(1);
});

it('reads answers that arrive in tiny pieces', async () => {
  const pool = open((await tap(url, { byteByByte: true })).url, { max: 1 });
  const named = ({ connection }) => connection.query({ name: 'n', text: "select 'é' as e" });
  expect((await pool.use(named)).rows).toEqual([{ e: 'é' }]);
  const numbers = await Promise.all([1, 2, 3, 4, 5, 6].map((n) => value(pool, 'select $1::int', [n])));
  expect(numbers).toEqual([1, 2, 3, 4, 5, 6]);
  expect((await pool.use(named)).rows).toEqual([{ e: 'é' }]);
});

it("shows a tracer each user's statement and none of the pool's", async () => {
  const original = pg.Client.prototype.query;
  const spans = [];
  function traced(text, values, callback) {
    const span = { text, ends: 0 };
    spans.push(span);
    return original.call(this, text, values, (...outcome) => (span.ends++, callback(...outcome)));
  }
  pg.Client.prototype.query = Object.assign(traced, { __wrapped: true, __original: original });
  onTestFinished(() => void (pg.Client.prototype.query = original));

  const pool = open(url, { max: 1 });
  let calls = 0;
  const numbers = await inBatches(pool, 20, (at) => (calls++, value(pool, 'select $1::int', [at])));
  expect(numbers).toEqual(numbers.map((_, at) => at));
  expect(new Set(spans.map(({ text, ends }) => `${text} ${ends}`))).toEqual(new Set(['select $1::int 1']));
  expect(spans.length).toBeGreaterThanOrEqual(calls);
});

it('batches on a server that has no COMMIT AND CHAIN', async () => {
  const pool = open((await tap(url, { refuses: 'and chain' })).url, { max: 1 });
  const seen = await inBatches(pool, 30, () => value(pool, 'select * from meddling'));
  expect(new Set(seen)).toEqual(new Set(['postgres postgres 0 0 0']));
});

it('replaces changed connections on a server that does not take the reset', async () => {
  const pool = open((await tap(url, { refuses: 'discard temp' })).url, { max: 1 });
  expect([await value(pool, 'select 1'), await value(pool, 'select 2'), pool.stats().created]).toEqual([
    1, 2, 1,
  ]);
  await pool.use((lease) => lease.query("set work_mem = '9MB'"));
  expect(await value(pool, 'show work_mem')).not.toBe('9MB');
});

it('batches over TLS', async () => {
  const server = await startPostgres({ tls: true });
  onTestFinished(() => server.stop());
  const pool = open(`${server.url}?sslmode=no-verify`, { max: 1 });
  const text = 'select ssl from pg_stat_ssl where pid = pg_backend_pid()';
  expect(new Set(await inBatches(pool, 20, () => value(pool, text)))).toEqual(new Set([true]));
});
