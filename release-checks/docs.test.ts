import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, inject, it } from 'vitest';
import { root, run, tool } from './shell.js';

const pages = (await run("git ls-files '*.md'"))
  .split('\n')
  .map((path) => ({ path, text: readFileSync(join(root, path), 'utf8') }));

it('type-checks every TypeScript block as a module of its own, against the built packages', async () => {
  const folder = join(root, 'release-checks/generated');
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  let blocks = 0;
  for (const { path, text } of pages) {
    for (const { 1: code, index } of text.matchAll(/^```(?:ts|typescript)\n(.*?)^```/gms)) {
      const line = text.slice(0, index).split('\n').length;
      writeFileSync(join(folder, `${path.replaceAll('/', '_')}_line_${line}.ts`), `${code}\nexport {};\n`);
      blocks++;
    }
  }
  writeFileSync(
    join(folder, 'tsconfig.json'),
    JSON.stringify({ extends: '../../tsconfig.base.json', include: ['.'] }),
  );
  expect(blocks).toBeGreaterThan(10);
  expect(await run(`${tool('tsc')} -p ${folder}`)).toBe('');
});

it('links only to files that exist', () => {
  const links = pages.flatMap(({ path, text }) =>
    [...text.matchAll(/\]\((?!https?:|#)([^)#\s]+)/g)].map(([, target]) => join(dirname(path), target)),
  );
  expect(links.length).toBeGreaterThan(10);
  expect(links.filter((target) => !existsSync(join(root, target)))).toEqual([]);
});

it('has an API reference that is current (npm run docs:api)', async () => {
  const fresh = join(inject('scratch'), 'api');
  await run(`${tool('typedoc')} --out ${fresh}`);
  expect(await run(`diff -r docs/api ${fresh}`)).toBe('');
});
