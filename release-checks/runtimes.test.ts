import { sharedDatabase } from '@pool/testbed';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { installed, newProject, tarball } from './project.js';
import { root, run } from './shell.js';

const RUNTIMES = {
  Bun: 'node_modules/.bin/bun run',
  Deno: 'node_modules/.bin/deno run --allow-all',
};
const QUIET = { DO_NOT_TRACK: '1', DENO_NO_UPDATE_CHECK: '1', NO_COLOR: '1' };

let folder;
beforeAll(async () => {
  const ours = ['core', 'pg', 'mysql2'].map(tarball);
  folder = await newProject('runtimes', [
    ...ours,
    installed('pg'),
    installed('mysql2'),
    'bun@1.5.0',
    'deno@2.9.6',
  ]);
  cpSync(join(root, 'release-checks/programs'), folder, { recursive: true });
});

describe.each(Object.keys(RUNTIMES))('on %s', (runtime) => {
  it.each([
    ['pg', 'postgres'],
    ['mysql2', 'mysql'],
  ])('@pool/%s serves a burst, transactions, timeouts and its drop-in', async (driver, database) => {
    const env = { ...QUIET, DATABASE_URL: await sharedDatabase(database) };
    expect(JSON.parse(await run(`${RUNTIMES[runtime]} smoke.mjs ${driver}`, folder, env))).toEqual({
      wrongAnswers: 0,
      stored: [1],
      streamed: [1],
      slowQuery: 'POOL_QUERY_TIMEOUT',
      fullPool: 'POOL_ACQUIRE_TIMEOUT',
      dropIn: [1],
    });
  });
});
