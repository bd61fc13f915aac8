import { sharedDatabase } from '@pool/testbed';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { installed, newProject, tarball } from './project.js';
import { root, run, tool } from './shell.js';

const PACKAGES = ['core', 'pg', 'mysql2', 'mssql', 'conformance', 'otel'];
const ADAPTERS = {
  pg: { database: 'postgres', extras: '', dropIn: 'new compat.Pool({ connectionString: url })', end: 'end' },
  mysql2: { database: 'mysql', extras: '', dropIn: 'compat.createPool(url)', end: 'end', entry: '/promise' },
  // tedious 20 needs Node 22.
  mssql: {
    database: 'mssql',
    extras: 'tedious@19 @types/mssql',
    dropIn: 'await new compat.ConnectionPool(url).connect()',
    end: 'close',
  },
};

/** Runs one program as ESM, CommonJS, TypeScript of both kinds, and a minified bundle. */
async function expectEveryFormToQuery(folder, scope, adapter) {
  const { database, dropIn, end, entry = '' } = ADAPTERS[adapter];
  const modules = {
    '{ createPool, sql }': 'core',
    [`{ ${adapter}Driver }`]: adapter,
    compat: `${adapter}/compat${entry}`,
  };
  const header = (line) =>
    Object.entries(modules)
      .map(([names, path]) => line(names, `'${scope}/${path}'`))
      .join('\n');
  const body = `
    async function main() {
      const url = process.env.DATABASE_URL ?? '';
      const pool = createPool(${adapter}Driver(url));
      const { rows } = await pool.query(sql\`select \${'bound'} as answer\`);
      const dropIn = ${dropIn};
      await dropIn.query('select 1');
      await dropIn.${end}();
      console.log(rows[0]?.answer, dropIn.corePool.stats().acquired > 0);
    }
    void main();`;
  const esm = header((names, path) => `import ${names} from ${path};`) + body;
  for (const file of ['app.mjs', 'typed.mts', 'typed.cts']) writeFileSync(join(folder, file), esm);
  writeFileSync(
    join(folder, 'app.cjs'),
    header((names, path) => `const ${names} = require(${path});`) + body,
  );

  await run(
    `${tool('tsc')} --strict --module nodenext --target es2022 --types node typed.mts typed.cts`,
    folder,
  );
  await run(`${tool('esbuild')} app.mjs --bundle --minify --platform=node --outfile=bundle.cjs`, folder);
  const env = { DATABASE_URL: await sharedDatabase(database) };
  // The first pool is never closed: an idle pool lets the process end.
  for (const file of ['app.mjs', 'app.cjs', 'typed.mjs', 'typed.cjs', 'bundle.cjs']) {
    expect(await run(`node ${file}`, folder, env), file).toBe('bound true');
  }
}

describe('packed tarballs', () => {
  it.each(PACKAGES)('@pool/%s passes publint and are-the-types-wrong', async (name) => {
    expect(await run(`${tool('publint')} run ${tarball(name)} --strict`)).not.toMatch(/Errors|Warnings/);
    expect(await run(`${tool('attw')} ${tarball(name)} --no-definitely-typed`)).toContain(
      'No problems found',
    );
  });

  it.each(Object.keys(ADAPTERS))(
    '@pool/%s runs outside the checkout, with no other driver',
    async (adapter) => {
      const folder = await newProject(adapter, [
        tarball('core'),
        tarball(adapter),
        installed(adapter),
        installed('@types/node'),
        ADAPTERS[adapter].extras,
      ]);
      expect(
        Object.keys(ADAPTERS).filter((driver) => existsSync(join(folder, 'node_modules', driver))),
      ).toEqual([adapter]);
      await expectEveryFormToQuery(folder, '@pool', adapter);
    },
  );
});

it('installs from a git URL, with no other driver', async () => {
  const folder = await newProject('git', [`git+file://${root}`, installed('pg'), installed('@types/node')]);
  expect(
    await run('find node_modules -type d -regex ".*node_modules/\\(mysql2\\|mssql\\|tedious\\)"', folder),
  ).toBe('');
  await expectEveryFormToQuery(folder, 'pool', 'pg');
});
