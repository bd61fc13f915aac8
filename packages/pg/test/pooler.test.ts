import { adminQuery, sharedDatabase, startPgBouncer, startPgpool, startPostgres } from '@pool/testbed';
import Cursor from 'pg-cursor';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { inBatches, open, value, warm } from './setup.js';
import { tap } from './tap.js';

const TENANT = "select coalesce(current_setting('app.tenant', true), '') as tenant";
const SCHEMA = `create schema other; create table words (word text);
  create function enter() returns text return set_config('app.tenant', 'a', false);
  create function one() returns int language plpgsql as 'begin return 1; end'`;
let url;
beforeAll(async () => {
  url = await sharedDatabase('postgres');
  await adminQuery(url, SCHEMA);
});

async function bouncer(options, target = url) {
  const server = await startPgBouncer(target, options);
  onTestFinished(() => server.stop());
  return server.url;
}

async function readsOwnTenants(pool) {
  const ways = [
    async (options) => (await pool.query(TENANT, [], options)).rows[0],
    async (options) => (await pool.transaction((tx) => tx.query(TENANT), options)).rows[0],
    (options) =>
      pool.use(async ({ connection }) => {
        for (const text of ['begin', 'set transaction read only', 'select 1', 'rollback'])
          await connection.query(text);
        await connection.query('select 1 / 0').catch(() => {});
        return (await connection.query(TENANT)).rows[0];
      }, options),
    (options) =>
      pool.transaction(async (tx) => (await tx.connection.query(new Cursor(TENANT)).read(2))[0], options),
    async (options) => {
      for await (const row of pool.stream(TENANT, [], options)) return row;
    },
  ];
  const tenants = Array.from({ length: 120 }, (_, at) => (at % 3 === 0 ? '' : `t${at}`));
  const seen = await Promise.all(
    tenants.map((tenant, at) => ways[at % ways.length](tenant ? { settings: { 'app.tenant': tenant } } : {})),
  );
  expect(seen.map(({ tenant }) => tenant)).toEqual(tenants);
}

describe.each(['transaction', 'session'])('behind PgBouncer in %s mode', (poolMode) => {
  it('keeps what the pooler has set', async () => {
    const database = { connect_query: 'set statement_timeout = 4321; set role pg_monitor' };
    const settings = { server_reset_query: '' };
    const pool = open(await bouncer({ poolMode, poolSize: 1, database, settings }), { max: 1 });
    for (let run = 0; run < 3; run++) {
      await pool.query('select one()');
      expect(await value(pool, "select current_user || ' ' || current_setting('statement_timeout')")).toBe(
        'pg_monitor 4321ms',
      );
    }
  });

  it('stores text unharmed in a LATIN1 database', async () => {
    const name = `latin_${poolMode}_${process.pid}`;
    await adminQuery(url, `create database ${name} encoding 'LATIN1' locale 'C' template template0`);
    const latin = Object.assign(new URL(url), { pathname: name }).href;
    await adminQuery(latin, SCHEMA);
    const pool = open(await bouncer({ poolMode, poolSize: 1 }, latin), { max: 1 });
    for (let run = 0; run < 3; run++)
      await pool.query('insert into words select $1 where one() = 1', ['café']);
    expect(await adminQuery(latin, 'select distinct word from words')).toEqual([{ word: 'café' }]);
  });

  it('gives each caller its own settings', async () => {
    const pool = open(await bouncer({ poolMode, poolSize: poolMode === 'session' ? 4 : 2 }), { max: 4 });
    await readsOwnTenants(pool);
    expect(pool.stats().evicted).toBe(0);
  });
});

it('under session pooling shows the next borrower nothing, even of what a function did', async () => {
  const pooled = await bouncer({ poolMode: 'session' });
  const [unaware, told] = [open(pooled, { max: 1 }), open(pooled, { max: 1, pooler: 'session' })];
  for (const pool of [unaware, told]) {
    await pool.query('select enter()');
    expect(await value(pool, TENANT)).toBe('');
  }
  await told.use((lease) => lease.query("set app.tenant = 'b'"));
  expect(await value(told, TENANT)).toBe('');
});

describe.each(['auto', 'session'])('under session pooling (pooler: %s)', (pooler) => {
  const code = (name, returns, body) =>
    `create or replace function ${name}() returns ${returns} language plpgsql as $$ begin ${body}; end $$`;
  const trigger = (table, body) => `${code(table, 'trigger', `${body}; return coalesce(new, old)`)};
    create trigger hidden before insert or delete on ${table} for each row execute function ${table}()`;
  const LEFT = `select concat(current_setting('app.tenant', true), nullif(current_setting('work_mem'), '4MB'),
    (select 'lock' from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()),
    (select 'statement' from pg_prepared_statements))`;
  async function start(schema, options = {}) {
    const own = await sharedDatabase('postgres');
    await adminQuery(own, `${SCHEMA}; ${schema}`);
    return { own, pool: open(await bouncer({ poolMode: 'session' }, own), { max: 1, pooler, ...options }) };
  }

  it('shows the next borrower nothing of what hidden code did', async () => {
    const { pool } = await start(`create view entered as select enter();
      create table locked (n int); ${trigger('locked', 'perform pg_advisory_lock(1)')};
      create table tuned (n int); ${trigger('tuned', "set work_mem = '9MB'")};
      create table readied (n int); ${trigger('readied', "execute 'prepare mine as select 1'")};
      create table parent as select 1 as n; alter table parent add primary key (n);
      create table child as table parent; alter table child add foreign key (n) references parent on delete cascade;
      ${trigger('child', 'perform enter()')};
      create table guarded as select 1; alter table guarded enable row level security;
      create policy hidden on guarded using (enter() = 'a'); grant select on guarded to pg_monitor`);
    const texts = ['locked', 'tuned', 'readied'].map((table) => `insert into ${table} values (1)`);
    texts.push(
      'select 1; select enter()',
      "do 'begin perform enter(); end'",
      "do 'begin set app.tenant = 1; end'",
    );
    for (const text of ['select * from entered', ...texts, 'delete from parent', 'select * from guarded']) {
      const options = text.includes('guarded') ? { settings: { role: 'pg_monitor' } } : {};
      for (let run = 0; run < 2; run++) {
        await pool.query(text, [], options);
        expect([text, await value(pool, LEFT)]).toEqual([text, '']);
      }
    }
  });

  it('keeps its connection for code that leaves nothing, until that is replaced', async () => {
    const { own, pool } = await start(
      `${trigger('words', "perform set_config('app.tenant', 'a', true); execute 'select 1'")}`,
    );
    for (const text of [
      'select word from words',
      'select one(), width_bucket(1, 0, 2, 2)',
      'select 1; select 2',
    ])
      await warm(pool, text);
    expect(pool.stats().created).toBe(1);
    // The first connection has no record of how its session began.
    await warm(pool, 'insert into words values (1)');
    expect(pool.stats().created).toBe(2);
    await warm(pool, 'select one()');
    await adminQuery(own, code('one', 'int', 'perform enter(); return 1'));
    await pool.query('select one()');
    expect(await value(pool, LEFT)).toBe('');
  });

  it("refuses to read another borrower's last id", async () => {
    const { pool } = await start('create table orders (id serial)');
    const last = (lease) => value(lease, 'select lastval()::int');
    const insert = (lease) => lease.query('insert into orders default values');
    await insert(pool);
    await expect(pool.use(last)).rejects.toMatchObject({ code: 'POOL_SESSION_STATEMENT' });
    expect(await pool.use((lease) => insert(lease).then(() => last(lease)))).toBe(2);
  });
});

it('finds out under load that a pooler shares sessions, and then batches', async () => {
  const pooled = await bouncer({ poolSize: 2 });
  const [pool, other] = [open(pooled, { max: 1 }), open(pooled, { max: 2, pooler: 'transaction' })];
  const begun = (acquired) => acquired.then((lease) => lease.query('begin').then(() => lease));
  const first = await value(pool, 'select pg_backend_pid()');
  // Another client takes both processes, and keeps the one that has served the pool so far.
  for (const lease of await Promise.all([other.acquire(), other.acquire()].map(begun))) {
    onTestFinished(() => lease.release());
    if ((await value(lease, 'select pg_backend_pid()')) !== first) await lease.query('commit');
  }
  const reads = () => Promise.all(Array.from({ length: 20 }, (_, n) => pool.query('select $1::int', [n])));
  await expect.poll(() => reads().then(() => pool.stats().batches), { timeout: 10_000 }).toBeGreaterThan(0);
  await pool.query('select enter()');
  await pool.query('select 1');
  expect(pool.stats().created).toBe(1);
});

it('asks for Pgpool-II once behind a plain proxy, and never where the process id is made up', async () => {
  for (const asPooler of [false, true]) {
    const wire = await tap(url, { asPooler });
    const pool = open(wire.url, { max: 4, minIdle: 4 });
    await Promise.all([1, 2, 3, 4].map(() => pool.query('select pg_sleep(0.2)')));
    expect(wire.statements.filter((text) => text.includes('pool_version')).length).toBe(asPooler ? 0 : 1);
  }
});

it('under transaction pooling refuses a session setting, and reconnects for no function', async () => {
  const pool = open(await bouncer({ poolSize: 1 }), { max: 3, minIdle: 3 });
  await pool.ready();
  await expect.poll(() => pool.stats().idle).toBe(3);
  await Promise.all([1, 2, 3].map(() => pool.query('select 1')));
  await Promise.all(Array.from({ length: 30 }, () => pool.query('select one()')));
  await expect(pool.use((lease) => lease.query("set app.tenant = 'b'"))).rejects.toMatchObject({
    code: 'POOL_SESSION_STATEMENT',
  });
  expect(pool.stats().created).toBe(3);
});

it('under transaction pooling batches reads, each with its own settings and outcome', async () => {
  const wire = await tap(await bouncer({ poolSize: 1 }));
  const pool = open(wire.url, { max: 2, pooler: 'transaction' });
  const read = (at) =>
    pool.query(`${TENANT}, 1 / $1::int`, [at % 7], at % 2 ? { settings: { 'app.tenant': at } } : {}).then(
      ({ rows }) => rows[0].tenant,
      (error) => error.code,
    );
  const outcomes = await inBatches(pool, 60, read);
  expect(outcomes).toEqual(outcomes.map((_, at) => (at % 7 === 0 ? '22012' : at % 2 ? String(at) : '')));
  expect([wire.early, pool.stats().evicted]).toEqual([0, 0]);
});

it("connects while the pooler's only server connection is taken", async () => {
  const pooled = await bouncer({ poolSize: 1 });
  const [holder, pool] = [open(pooled), open(pooled, { connectTimeoutMs: 2000 })];
  let answer;
  await holder.transaction(async (tx) => {
    await tx.query('select 1');
    const lease = await pool.acquire();
    answer = value(lease, 'select 2').finally(() => lease.release());
  });
  expect([await answer, pool.stats().created]).toEqual([2, 1]);
});

it("reads PgBouncer's console over one connection", async () => {
  const pool = open(Object.assign(new URL(await bouncer()), { pathname: 'pgbouncer' }).href, {
    aliveBypassWindowMs: 0,
  });
  for (let run = 0; run < 3; run++) expect((await pool.query('show pools')).columns).toContain('cl_active');
  expect(pool.stats().created).toBe(1);
});

it('writes nothing behind a Sync, and nothing that pins a proxy', async () => {
  const wire = await tap(url, { asPooler: true });
  const pool = open(wire.url, { max: 2 });
  await warm(pool, 'select $1::int', [1]);
  const numbers = Array.from({ length: 40 }, (_, n) => n);
  await Promise.all(numbers.map((n) => pool.query('select $1::int', [n])));
  await Promise.all(
    numbers.map((n) => pool.transaction((tx) => tx.query('insert into words values ($1)', [n]))),
  );
  await pool.query('select one()');
  expect(wire.statements.filter((text) => /^(set|reset|discard|unlisten)\b|set_config/i.test(text))).toEqual(
    [],
  );
  await readsOwnTenants(pool);
  expect(wire.early).toBe(0);
});

it('behind Pgpool-II leaves nothing on a replica, and sends settings where their reads go', async () => {
  const primary = await startPostgres();
  onTestFinished(() => primary.stop());
  await adminQuery(primary.url, SCHEMA);
  const replica = await primary.startReplica();
  onTestFinished(() => replica.stop());
  for (const replicas of [[replica], []]) {
    const pgpool = await startPgpool(primary, replicas);
    onTestFinished(() => pgpool.stop());
    const pool = open(pgpool.url, { max: 1 });
    await pool.use((lease) => lease.query('set search_path = other'));
    const { rows } = await pool.query(
      "select current_setting('search_path') as path, pg_is_in_recovery() as moved",
    );
    expect(rows[0].path).toBe('"$user", public');
    expect(await value(pool, "select setting from pg_settings where name = 'search_path'")).not.toBe('other');
    expect(await value(pool, "select current_setting('transaction_read_only')")).toBe(
      replicas.length ? 'on' : 'off',
    );
    await readsOwnTenants(pool);
  }
}, 90_000);
