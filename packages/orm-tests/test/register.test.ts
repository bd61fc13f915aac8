import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { sharedDatabase } from '@pool/testbed';
import { expect, it } from 'vitest';

/** Runs a program that knows nothing of this project, on the built packages. It must end by itself, and silently. */
async function run(flags, program, kind?) {
  const env = { ...process.env, DATABASE_URL: kind && (await sharedDatabase(kind)) };
  const options = { cwd: `${import.meta.dirname}/programs`, env, timeout: 25_000 };
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [...flags, ...program], options);
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}

const PG = ['--import', '@pool/pg/register'];
const MYSQL = ['--import', '@pool/mysql2/register'];

it.each(['--import', '--require'])('with %s, every way to make a pool gives a drop-in', async (flag) => {
  expect(await run([flag, PG[1], flag, MYSQL[1]], ['imports.mjs'])).toEqual({
    stock: 0,
    instances: [true, false, false],
  });
});

it('pg-boss, which requires pg, runs a job', async () => {
  expect(await run(PG, ['pg-boss.cjs'], 'postgres')).toEqual({ data: { to: 'ada' }, pooled: true });
});

it.each([
  ['postgresql', PG, 'postgres'],
  ['mysql', MYSQL, 'mysql'],
])('MikroORM, which imports by name, commits and rolls back on %s', async (name, flags, kind) => {
  expect(await run(flags, ['mikro-orm.mjs', name], kind)).toEqual({ days: ['2020-01-02'], pooled: true });
});

it("pg-promise keeps its own copy's parsers and defaults, and survives a lost connection", async () => {
  expect(await run(PG, ['pg-promise.cjs'], 'postgres')).toEqual({
    seen: ['bigint,own copy,pg_catalog', 'bigint,own copy,true'],
    killed: '57P01',
    pooled: true,
    ownCopy: true,
  });
});
