// Runs tests on older drivers: node scripts/test-drivers.js oldest [vitest's arguments]
// The packages are copied into a workspace of their own and installed there, so npm checks our peer ranges
// and lays out our dependencies as it would for a user. Tools still come from the checkout, further up.
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';

const root = resolve(import.meta.dirname, '..');
const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));
const writeJson = (path, value) => writeFileSync(path, JSON.stringify(value, undefined, 2));

const sets = readJson(root, 'scripts/driver-versions.json');
const [name = '', ...given] = process.argv.slice(2);
if (!Object.hasOwn(sets, name)) {
  console.error(`Name one of: ${Object.keys(sets).join(', ')}`);
  process.exit(2);
}
const { drivers, beneath } = sets[name];
const WORKSPACES = ['core', 'pg', 'mysql2', 'mssql', 'conformance', 'testbed'];
const ADAPTERS = ['pg', 'mysql2', 'mssql'];
const TESTS = ADAPTERS.flatMap((adapter) =>
  ['conformance', 'drop-in-smoke'].map((file) => `packages/${adapter}/test/${file}.test.ts`),
);

const copy = join(root, '.servers', `drivers-${name}`);
mkdirSync(join(copy, 'packages'), { recursive: true });
for (const file of readdirSync(root).filter((file) => /^(tsconfig.*|vitest.config.js|\.npmrc)$/.test(file)))
  cpSync(join(root, file), join(copy, file));
for (const workspace of WORKSPACES) {
  const folder = join(copy, 'packages', workspace);
  rmSync(folder, { recursive: true, force: true });
  cpSync(join(root, 'packages', workspace), folder, {
    recursive: true,
    filter: (path) => basename(path) !== 'node_modules',
  });
  const manifest = { ...readJson(folder, 'package.json'), devDependencies: {} };
  if (manifest.private) manifest.dependencies = {};
  writeJson(join(folder, 'package.json'), manifest);
}
writeJson(join(copy, 'package.json'), {
  private: true,
  type: 'module',
  workspaces: ['packages/*'],
  dependencies: { ...drivers, ...beneath },
});
rmSync(join(copy, '.servers'), { force: true });
symlinkSync('..', join(copy, '.servers'));
execFileSync('npm', ['install', '--ignore-scripts', '--no-audit', '--no-fund', '--no-package-lock'], {
  cwd: copy,
  stdio: 'inherit',
  // Without the calling npm script's variables, which would tie npm to the checkout.
  env: Object.fromEntries(Object.entries(process.env).filter(([key]) => !/^npm_/.test(key))),
});

console.log(
  ADAPTERS.map(
    (driver) => `${driver} ${readJson(copy, 'node_modules', driver, 'package.json').version}`,
  ).join(', '),
);
const vitest = [join(root, 'node_modules/vitest/vitest.mjs'), 'run', '--project', 'main'];
const { status } = spawnSync(process.execPath, [...vitest, ...(given.length > 0 ? given : TESTS)], {
  cwd: copy,
  stdio: 'inherit',
  env: { ...process.env, DRIVERS: name },
});
process.exit(status ?? 1);
