import { defineConfig } from 'eslint/config';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import tseslint from 'typescript-eslint';

const core = (...paths) => paths.map((path) => `packages/core/src/${path}`);

/** The core's layers, lowest first. None may import one that comes later, not even for a type. */
const LAYERS = [
  core('errors.ts'),
  core('time', 'sql'),
  core(
    'driver.ts',
    'environment.ts',
    'events.ts',
    'observers.ts',
    'options.ts',
    'resolve-options.ts',
    'stats.ts',
  ),
  core('pool'),
  core('session'),
  core('batch'),
  core('assemble.ts', 'check-driver.ts', 'failover.ts', 'health.ts', 'pool.ts', 'pool-internals.ts'),
  core('cluster', 'compat'),
  core('adapter', 'index.ts'),
];

const zones = [
  ...LAYERS.slice(0, -1).map((target, at) => ({ target, from: LAYERS.slice(at + 1).flat() })),
  { target: core('pool', 'time'), from: core('sql'), message: 'The pool layer knows no SQL.' },
  ...['pg', 'mysql2', 'mssql'].map((adapter) => ({
    target: `packages/${adapter}/src/!(compat|register*){,/**}`,
    from: `packages/${adapter}/src/compat`,
    message: 'A drop-in stands on its adapter, never the reverse.',
  })),
];

export default defineConfig(
  { ignores: ['**/dist/', '**/generated/', '.servers/'] },
  tseslint.configs.strict,
  {
    files: ['{packages,examples}/*/src/**/*.ts'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { project: './tsconfig.json', tsconfigRootDir: import.meta.dirname } },
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts'],
      'import-x/resolver-next': [createNodeResolver({ extensionAlias: { '.js': ['.ts', '.js'] } })],
    },
    rules: {
      'import-x/no-cycle': ['error', { includeTypes: true, ignoreExternal: true }],
      'import-x/no-restricted-paths': ['error', { basePath: import.meta.dirname, zones }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': [
        'error',
        { ignoreArrowShorthand: true, ignoreVoidReturningFunctions: true },
      ],
      // A pool passes on what drivers throw and what signals give as a reason, whatever its type.
      '@typescript-eslint/prefer-promise-reject-errors': 'off',
    },
  },
);
