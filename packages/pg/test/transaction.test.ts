import { sql } from '@pool/core';
import { adminQuery, sharedDatabase } from '@pool/testbed';
import { setTimeout } from 'node:timers/promises';
import Cursor from 'pg-cursor';
import { beforeAll, describe, expect, it } from 'vitest';
import { pgDriver } from '../src/index.js';
import { open, value } from './setup.js';
import { tap } from './tap.js';

const TENANT = "select coalesce(current_setting('app.tenant', true), '') as tenant";
let url;
beforeAll(async () => {
  url = await sharedDatabase('postgres');
  await adminQuery(
    url,
    `create table entries (n int); create table audit (tenant text); create table documents (body jsonb, tags int[]);
    create function audit() returns trigger language plpgsql as $$ begin
      if new.n < 0 then raise 'refused at commit'; end if;
      insert into audit values (current_setting('app.tenant', true)); return null; end $$;
    create constraint trigger audit after insert on entries initially deferred for each row execute function audit()`,
  );
});

describe("a handle's BEGIN", () => {
  it('leaves with the first statement', async () => {
    const wire = await tap(url);
    const pool = open(wire.url, { max: 1 });
    await pool.use(async ({ connection }) => {
      wire.clear();
      expect((await connection.query('BEGIN')).command).toBe('BEGIN');
      expect(connection.getTransactionStatus()).toBe('T');
      await connection.query('insert into entries values ($1)', [100]);
      await connection.query('ROLLBACK');
      expect(wire.roundTrips).toBe(2);
    });
    expect(await adminQuery(url, 'select from entries where n = 100')).toEqual([]);
  });

  it('is not kept back, so now() is still its moment', async () => {
    await open(url).use(async ({ connection }) => {
      await connection.query('begin');
      const waiting =
        "select from pg_stat_activity where state = 'idle in transaction' and datname = current_database()";
      await expect.poll(async () => (await adminQuery(url, waiting)).length).toBe(1);
      await connection.query('set transaction isolation level serializable');
      await connection.query('commit');
    });
  });
});

it('runs nothing of a transaction whose settings are refused', async () => {
  const pool = open(url, { max: 1 });
  const codes = [];
  const work = async (tx) => {
    for (const n of [200, 201])
      await tx.query('insert into entries values ($1)', [n]).catch((e) => codes.push(e.code));
  };
  await expect(pool.transaction(work, { settings: { role: 'nobody' } })).rejects.toThrow();
  expect(codes).toHaveLength(2);
  expect(codes[0]).toBe('22023');
  expect(await value(pool, 'select count(*)::int from entries where n >= 200')).toBe(0);
  expect(pool.stats().created).toBe(1);
});

it('starts behind the last COMMIT, whose failure and settings stay its own', async () => {
  const wire = await tap(url);
  const pool = open(wire.url, { max: 1 });
  const numbers = [1, 2, -3, 4, -5, -6, 7, 8];
  const insert = (n) =>
    pool.transaction((tx) => tx.query('insert into entries values ($1)', [n]), {
      settings: { 'app.tenant': n },
    });
  const outcomes = await Promise.allSettled(numbers.map(insert));
  expect(outcomes.map(({ status }) => status === 'fulfilled')).toEqual(numbers.map((n) => n > 0));
  expect(await value(pool, 'select array(select tenant::int from audit order by 1)')).toEqual([
    1, 2, 4, 7, 8,
  ]);
  expect(wire.early).toBeGreaterThan(0);
});

it('keeps settings through rollbacks and on every route, and for that borrow only', async () => {
  for (const sessionReset of ['auto', 'never']) {
    const pool = open(url, { max: 1, sessionReset, onConnect: (s) => s.query("set app.tenant = 'base'") });
    const settings = { 'app.tenant': "o'hara", role: 'pg_monitor' };
    const work = async ({ connection }) => {
      await connection.query('begin');
      await connection.query('select 1');
      await connection.query('rollback');
      await setTimeout(5);
      return [
        (await connection.query({ name: 'tenant', text: TENANT })).rows,
        await connection.query(new Cursor(TENANT)).read(5),
      ];
    };
    expect((await pool.use(work, { settings })).flat()).toEqual([{ tenant: "o'hara" }, { tenant: "o'hara" }]);
    expect((await pool.query(`${TENANT}, current_user`)).rows).toEqual([
      { tenant: 'base', current_user: 'postgres' },
    ]);
  }
});

it('refuses a name that is not one of a setting', async () => {
  await expect(open(url).query('select 1', [], { settings: { 'a; b': 1 } })).rejects.toMatchObject({
    code: 'POOL_INVALID_OPTION',
  });
});

it('refuses an empty array for JSON, and takes it for an array', async () => {
  const pool = open(url, { max: 1 });
  await pool.transaction(async (tx) => {
    await expect(tx.query(sql`insert into documents (body) values (${[]})`)).rejects.toThrow(/sql\.json/);
    await tx.query(sql`insert into documents values (${sql.json([])}, ${[]})`);
  });
  expect((await pool.query('select * from documents')).rows).toEqual([{ body: [], tags: [] }]);
});

it('gives the columns of a result without rows', async () => {
  expect(await open(url).query('select 1 as a, 2 as b where false')).toEqual({
    rows: [],
    rowCount: 0,
    columns: ['a', 'b'],
  });
});

describe('a stream', () => {
  it('makes no more rows than are read, and leaves its transaction usable', async () => {
    await adminQuery(url, 'create sequence made');
    const pool = open(url, { max: 1 });
    await pool.transaction(async (tx) => {
      for await (const row of tx.stream("select nextval('made'), generate_series(1, 100000000) as n"))
        if (row.n === 500) break;
      expect(await value(tx, 'select last_value::int from made')).toBeLessThan(10_000);
    });
    expect(pool.stats().created).toBe(1);
  });

  it('gives every row, and then an error that comes late', async () => {
    const pool = open(url, { max: 1 });
    let count = 0;
    const read = async (last) => {
      for await (const row of pool.stream(sql`select 1 / (${last} - n) from generate_series(1, 5000) n`))
        count += Object.keys(row).length;
    };
    await read(0);
    expect(count).toBe(5000);
    await expect(read(4000)).rejects.toMatchObject({ code: '22012' });
    expect([await value(pool, 'select 1'), pool.stats().created]).toEqual([1, 1]);
  });
});

it('tells a session that works from one that is idle or gone', async () => {
  const driver = pgDriver(url);
  const context = { poolName: 'asking', pooler: 'auto', sessionReset: 'auto' };
  const [silent, other] = await Promise.all(
    [0, 1].map(() => driver.connect(new AbortController().signal, context)),
  );
  const isRunning = () => driver.link.isRunning(silent, other);
  expect(await isRunning()).toBe(false);
  const sleep = silent.ask('select pg_sleep(30)').catch((error) => error.code);
  await expect.poll(isRunning).toBe(true);
  await adminQuery(url, `select pg_terminate_backend(${driver.link.serverId(silent)}, 5000)`);
  expect([await sleep, await isRunning()]).toEqual(['57P01', false]);
  await driver.close(other);
});
