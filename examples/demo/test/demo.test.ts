import { execFile } from 'node:child_process';
import { startFaultProxy } from '@pool/conformance';
import { sharedDatabase, startPostgres } from '@pool/testbed';
import { test, vi } from 'vitest';

// The runs spend their time waiting, so they go side by side.
vi.setConfig({ testTimeout: 300_000, maxConcurrency: 10 });

function runDemo(url, onOutput?) {
  return new Promise((resolve) => {
    const child = execFile(
      process.execPath,
      ['--import=tsx', 'examples/demo/src/main.ts'],
      { cwd: new URL('../../..', import.meta.url), env: { ...process.env, DATABASE_URL: url } },
      (_, stdout, stderr) => resolve({ code: child.exitCode, stdout, stderr }),
    );
    if (onOutput) child.stdout.on('data', onOutput);
  });
}

test.concurrent.for(['PGlite', 'postgres', 'mysql', 'mssql'])(
  'tours the pool on %s',
  async (kind, { expect }) => {
    const { code, stdout, stderr } = await runDemo(
      kind === 'PGlite' ? undefined : await sharedDatabase(kind),
    );
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    expect(stdout).toMatch(/Borrowed at forgetToRelease .*scenes\.ts:\d+/);
    expect(stdout).toContain('health() says "unreachable"');
    expect(stdout).toContain('suspend() holds 40 callers');
    expect(stdout).toMatch(/softEvict\(\) closes [1-6] /);
    expect(stdout).toMatch(/\n(\d{3,}) calls, \1 answered, 0 lost\.\n$/);
    expect(stdout).not.toContain('a private value');
    expect(stdout).not.toContain('\x1b');
  },
);

test.concurrent('exits with 1 when a caller is lost', async ({ expect }) => {
  await using server = await startPostgres();
  await using network = await startFaultProxy(server);
  const url = Object.assign(new URL(server.url), { port: network.port }).href;
  const { code, stdout } = await runDemo(
    url,
    // Once the pool is full: a reply that is lost during a connect costs no caller.
    (output) => output.includes('36 callers join') && network.loseNextReply(),
  );
  expect(stdout).toMatch(/ [1-9]\d* lost\./);
  expect(code).toBe(1);
});

test.concurrent('names what is wrong with a URL, and not its password', async ({ expect }) => {
  const { code, stdout, stderr } = await runDemo('oracle://scott:hunter2@localhost/app');
  expect(code).toBe(1);
  expect(stderr).toContain('must start with');
  expect(stdout + stderr).not.toContain('hunter2');
});
