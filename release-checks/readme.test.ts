import { adminQuery, sharedDatabase } from '@pool/testbed';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { emptyProject } from './project.js';
import { root, run } from './shell.js';

const readme = readFileSync(join(root, 'README.md'), 'utf8');
const firstBlock = (language) => new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, 'ms').exec(readme)[1];

it("runs the README's first example as it stands, after the README's install lines", async () => {
  const folder = emptyProject('readme/app');
  await run(`set -e\n${firstBlock('sh').replace('<git URL of this repository>', root)}`, folder);
  writeFileSync(join(folder, 'example.mjs'), firstBlock('js'));

  const url = await sharedDatabase('postgres');
  expect(await run('node example.mjs', folder, { DATABASE_URL: url })).toContain('Ada');
  expect(await adminQuery(url, 'select name, visits from users')).toEqual([{ name: 'Ada', visits: 1 }]);
});
