import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createPool } from '@pool/core';
import { pgDriver } from '@pool/pg';
import { startPostgres } from '@pool/testbed';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';

const until = (condition) => vi.waitUntil(condition, { timeout: 60_000, interval: 20 });
vi.setConfig({ testTimeout: 120_000 });

let primary;
beforeAll(async () => void (primary = await startPostgres()));
afterAll(() => primary?.stop());

async function startService() {
  await primary.start();
  const child = spawn(process.execPath, ['--import=tsx', 'examples/http-service/src/main.ts'], {
    cwd: new URL('../../..', import.meta.url),
    env: { ...process.env, DATABASE_URL: primary.url, HOST: '127.0.0.1', PORT: '0', ADMIN_PORT: '0' },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  await until(() => /service: .*\n/.test(output) || child.exitCode !== null);
  expect(output).toContain('service: ');

  const client = (name) => async (method, path, body?) => {
    const response = await fetch(new RegExp(`${name}: (.*)`).exec(output)[1] + path, { method, body });
    return { status: response.status, body: await response.text() };
  };
  return { child, output: () => output, call: client('service'), admin: client('admin') };
}

test('moves to another server under load, with no failed request and no lost write', async () => {
  const { call, admin } = await startService();
  await using replica = await primary.startReplica();
  const written = [];
  const failures = [];
  let running = true;
  const clients = Array.from({ length: 20 }, async (_, client) => {
    for (let turn = 0; running; turn++) {
      const note = `move ${client}.${turn}`;
      const answers = [await call('POST', '/notes', note), await call('GET', '/notes')];
      failures.push(...answers.filter(({ status }) => status >= 300));
      written.push(note);
    }
  });
  await until(() => written.length > 100);

  expect((await admin('POST', '/suspend')).status).toBe(200);
  await until(async () =>
    /^db_client_connection_pending_requests\S* 20$/m.test((await call('GET', '/metrics')).body),
  );
  expect(await call('GET', '/healthz')).toEqual({ status: 200, body: '{"status":"suspended"}' });
  await replica.catchUp(primary);
  await replica.promote();
  expect((await admin('PUT', '/database', replica.url)).status).toBe(200);
  const beforeMove = written.length;
  await admin('POST', '/resume');
  await until(() => written.length > beforeMove + 100);
  running = false;
  await Promise.all(clients);

  expect(failures).toEqual([]);
  await using check = createPool(pgDriver(replica.url));
  const { rows } = await check.query("select body from notes where body like 'move %'");
  expect(rows.map((row) => row.body).sort()).toEqual(written.sort());
  expect((await call('GET', '/metrics')).body).toMatch(/^pool_evictions_total.*"soft-evict".* [1-9]/m);
});

test('keeps its server when given a URL that does not work', async () => {
  const { call, admin, output } = await startService();
  const wrong = Object.assign(new URL(primary.url), { password: 'hunter2' }).href;
  expect((await admin('PUT', '/database', wrong)).status).toBe(500);
  expect((await call('PUT', '/database', wrong)).status).toBe(404);
  expect((await call('GET', '/notes')).status).toBe(200);
  expect(output()).not.toContain('hunter2');
});

test('/healthz follows the database down and up', async () => {
  const { call } = await startService();
  expect(await call('GET', '/healthz')).toEqual({ status: 200, body: '{"status":"ok"}' });
  await primary.halt();
  expect(await call('GET', '/healthz')).toEqual({ status: 503, body: '{"status":"unreachable"}' });
  await primary.start();
  await until(async () => (await call('GET', '/healthz')).status === 200);
});

test('on SIGTERM it refuses new requests, finishes the running one and exits', async () => {
  const { call, child, output } = await startService();
  await using locker = createPool(pgDriver(primary.url));
  const exited = once(child, 'exit');
  let blocked;
  await locker.transaction(async (tx) => {
    await tx.query('lock table notes');
    blocked = call('POST', '/notes', 'last words');
    await until(async () => (await tx.query('select 1 from pg_locks where not granted')).rowCount > 0);
    child.kill('SIGTERM');
    await until(() => output().includes('stopping'));
    await expect(call('GET', '/healthz')).rejects.toThrow();
  });
  expect((await blocked).status).toBe(201);
  expect(await exited).toEqual([0, null]);
});
