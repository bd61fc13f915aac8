import { adminQuery, startReplicaSet } from '@pool/testbed';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeAll, expect, it, vi } from 'vitest';
import { installed, newProject, SENTRY, tarball } from './project.js';
import { root, run } from './shell.js';

const page = readFileSync(join(root, 'docs/recipes.md'), 'utf8');
const recipes = [...page.matchAll(/^## (.*?)\n.*?^```js\n(.*?)^```/gms)].map(([, title, code]) => [
  title,
  code,
]);

let folder;
let env;
let sentToSentry = '';

beforeAll(async () => {
  const servers = await startReplicaSet('postgres');
  const { url } = servers.primary;
  const sentry = createServer(async (request, response) => {
    const body = await text(request);
    sentToSentry += body;
    response.end('{}');
  });
  await once(sentry.listen(0, '127.0.0.1'), 'listening');
  await adminQuery(url, /^```sql\n(.*?)^```/ms.exec(page)[1]);
  await adminQuery(url, 'create database tenant_acme');
  const ours = ['core', 'pg'].map(tarball);
  folder = await newProject('recipes', [...ours, installed('pg'), installed('pg-copy-streams'), SENTRY]);
  env = {
    DATABASE_URL: url,
    REPLICA_URL: servers.replicas[0].url,
    SENTRY_DSN: `http://key@127.0.0.1:${sentry.address().port}/1`,
  };
  return async () => {
    sentry.close();
    await servers[Symbol.asyncDispose]();
  };
});

it('finds a program under every heading', () => {
  expect(recipes).toHaveLength(page.match(/^## /gm).length);
});

it.each(recipes)('the recipe "%s" prints what it says', async (title, code) => {
  writeFileSync(join(folder, 'recipe.mjs'), code);
  const promised = [...code.matchAll(/\/\/ → (.*)/g)].map(([, line]) => line);
  expect((await run('node recipe.mjs', folder, env)).split('\n')).toEqual(promised);
  if (title === 'Sentry')
    await vi.waitFor(() => expect(sentToSentry).toContain('select total from invoices'));
});
