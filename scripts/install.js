// Installs the workspace's dependencies unless they are already newer than the lockfile.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (modified('node_modules/.package-lock.json') < modified('package-lock.json')) {
  execSync('npm install --no-audit --no-fund --ignore-scripts', { stdio: 'inherit' });
}
