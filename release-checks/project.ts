// Projects outside the checkout, which install the packed packages as a user does.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inject } from 'vitest';
import { root, run } from './shell.js';

const scratch = inject('scratch');

/** The last version that runs on Node 20. */
export const SENTRY = '@sentry/node@11.27.0';

export const tarball = (name) => join(scratch, `vendor/pool-${name}.tgz`);

/** The version of a package that the checkout has, as npm's `name@version`. */
export function installed(name) {
  return `${name}@${JSON.parse(readFileSync(join(root, 'node_modules', name, 'package.json'), 'utf8')).version}`;
}

export function emptyProject(name) {
  const folder = join(scratch, name);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), '{ "private": true }');
  return folder;
}

export async function newProject(name, dependencies) {
  const folder = emptyProject(name);
  await run(`npm install --no-audit --no-fund --prefer-offline ${dependencies.join(' ')}`, folder);
  return folder;
}
