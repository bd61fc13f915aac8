import { AsyncLocalStorage } from 'node:async_hooks';
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { sharedDatabase } from '@pool/testbed';
import mysql from 'mysql2';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { first, openPool, untilBatched } from './support.js';

const installed = dirname(createRequire(import.meta.url).resolve('mysql2/package.json'));
let url;
beforeAll(async () => {
  url = await sharedDatabase('mysql');
});

/** Opens a pool on a copy of mysql2 in which every use of one name has been changed. */
async function poolWithout(name) {
  const folder = mkdtempSync(join(tmpdir(), 'renamed-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const copy = join(folder, 'mysql2');
  cpSync(installed, copy, { recursive: true, filter: (path) => !path.endsWith('typings') });
  symlinkSync(dirname(installed), join(folder, 'node_modules'));
  // `execute` is also public, and is private only as a command's method.
  const pattern =
    name === 'execute'
      ? /(?<=(_command|cmd)\.)execute\b|execute(?=\(packet, connection\))/g
      : new RegExp(`\\b${name}\\b`, 'g');
  for (const file of readdirSync(join(copy, 'lib'), { recursive: true })) {
    const path = join(copy, 'lib', file);
    if (path.endsWith('.js')) writeFileSync(path, readFileSync(path, 'utf8').replace(pattern, 'renamed'));
  }
  vi.resetModules();
  vi.doMock('mysql2', () => ({ default: createRequire(import.meta.url)(copy) }));
  onTestFinished(() => vi.doUnmock('mysql2'));
  const { createPool } = await import('@pool/core');
  const { mysql2Driver } = await import('../src/index.js');
  const pool = createPool(mysql2Driver(url), { max: 1, acquireTimeoutMs: 5000 });
  onTestFinished(() => pool.close({ timeoutMs: 1000 }));
  return pool;
}

test.each([
  'addCommand',
  'writePacket',
  'startTLS',
  'sequenceId',
  'compressedSequenceId',
  '_statements',
  'charsetNumber',
  'clientFlags',
  'execute',
  'onResult',
  '_queryOptions',
  'statement',
  'offset',
  'capabilityFlags',
])('refuses to work without %s, and names the version', async (name) => {
  const pool = await poolWithout(name);
  const error = await pool.query('select ?', [1]).catch((thrown) => thrown);
  expect((error.cause ?? error).message).toMatch(/mysql2 3\.\d+\.\d+ lacks/);
});

test.each([
  'serverStatus',
  'stateChanges',
  '_command',
  '_commands',
  '_paused',
  '_isMariaDB',
  '_handshakePacket',
  'parameterCount',
])('is just as safe without %s', async (name) => {
  const pool = await poolWithout(name);
  await pool.query(`create table ${name}_rows (n int)`);
  await pool.use(async ({ connection }) => {
    for (const text of ['set @left = 1', 'begin', `insert into ${name}_rows values (1)`])
      await connection.query(text);
  });
  expect(await first(pool, `select count(*) as n, @left as v, ? as w from ${name}_rows`, [2])).toEqual({
    n: 0,
    v: null,
    w: 2,
  });
});

test.each([
  ['query', 'select 1 as n', undefined],
  ['execute', 'select ? as n', [1]],
])(
  "a tracer on %s sees each batched read in its caller's context, and nothing else",
  async (method, text, values) => {
    const caller = new AsyncLocalStorage();
    const seen = [];
    for (const name of ['query', 'execute']) {
      const original = mysql.Connection.prototype[name];
      const spy = vi.spyOn(mysql.Connection.prototype, name).mockImplementation(function (...args) {
        seen.push([name, args[0], caller.getStore()]);
        return original.apply(this, args);
      });
      onTestFinished(() => spy.mockRestore());
    }
    const pool = openPool(url);
    let calls = 0;
    await untilBatched(pool, () => caller.run(calls++, () => pool.query(text, values)));
    seen.sort((a, b) => a[2] - b[2]);
    expect(seen).toEqual(Array.from({ length: calls }, (_, at) => [method, text, at]));
  },
);
