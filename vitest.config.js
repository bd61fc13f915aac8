import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { defineConfig } from 'vitest/config';

const root = import.meta.dirname;
const { paths } = JSON.parse(readFileSync(resolve(root, 'tsconfig.json'), 'utf8')).compilerOptions;

// Tests import the workspace's sources, by the same map as the type checker.
const alias = Object.entries(paths).map(([name, [file]]) => ({
  find: new RegExp(`^${name}$`),
  replacement: resolve(root, file),
}));

export default defineConfig({
  resolve: { alias },
  oxc: { target: 'node20' },
  test: {
    projects: [
      { extends: true, test: { name: 'main', include: ['{packages,examples}/*/test/**/*.test.ts'] } },
      {
        extends: true,
        test: {
          name: 'release',
          include: ['release-checks/*.test.ts'],
          globalSetup: ['release-checks/global-setup.ts'],
          testTimeout: 600_000,
        },
      },
    ],
    globalSetup: [resolve(root, 'packages/testbed/src/global-setup.ts')],
    testTimeout: 30_000,
    hookTimeout: 300_000,
  },
});
