import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { sharedDatabase } from '@pool/testbed';
import { expect, test } from 'vitest';

const run = (url) =>
  promisify(execFile)(process.execPath, ['--import=tsx', 'examples/swap-databases/src/main.ts'], {
    cwd: new URL('../../..', import.meta.url),
    env: { ...process.env, DATABASE_URL: url },
  });

test.each(['postgres', 'mysql', 'mssql'])(
  'gives the same answers on %s',
  { timeout: 300_000 },
  async (kind) => {
    const { stdout } = await run(await sharedDatabase(kind));
    expect(stdout).toBe("Refused: Ada cannot pay 500\nAda has 40\nO'Neil has 160\n");
  },
);

test('says so when the URL is unset', async () => {
  await expect(run(undefined)).rejects.toThrow(/URL is unset/);
});
