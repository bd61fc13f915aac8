import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { adminQuery } from '@pool/testbed';
import { expect, onTestFinished, test, vi } from 'vitest';

test.each(['SIGTERM', 'SIGKILL'])('a server and its data go when their owner gets %s', async (signal) => {
  const serve = resolve(import.meta.dirname, '../src/serve.ts');
  const owner = spawn(process.execPath, ['--import=tsx', serve, 'postgres'], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => owner.kill());
  const [url] = await once(createInterface(owner.stdout), 'line');
  const [{ data_directory: data }] = await adminQuery(url, 'show data_directory');
  expect(existsSync(data)).toBe(true);

  owner.kill(signal);
  await vi.waitUntil(() => !existsSync(data), 20_000);
  await expect(adminQuery(url, 'select 1')).rejects.toMatchObject({ code: 'ECONNREFUSED' });
});
