import { adminQuery, sharedDatabase } from '@pool/testbed';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { emptyProject } from './project.js';
import { root, run, tool } from './shell.js';

const readme = readFileSync(join(root, 'README.md'), 'utf8');
const firstBlock = (languages) =>
  new RegExp(`^\`\`\`(${languages})\\n(.*?)^\`\`\``, 'ms').exec(readme).slice(1);

it("runs the README's first example as it stands, after the README's install lines", async () => {
  const folder = emptyProject('readme/app');
  const [, install] = firstBlock('sh');
  await run(`set -e\n${install.replace('<git URL of this repository>', root)}`, folder);

  const [language, example] = firstBlock('ts|js');
  writeFileSync(join(folder, `example.m${language}`), example);
  const url = await sharedDatabase('postgres');
  // An example that does not create its table is meant for a database that has one.
  if (!/create (temporary )?table/i.test(example))
    await adminQuery(url, "create table users as select 1 as id, 'Ada' as name, 0 as visits");
  const runner = language === 'ts' ? tool('tsx') : 'node';
  await run(`${runner} example.m${language}`, folder, { DATABASE_URL: url });
  expect(await adminQuery(url, "select visits from users where name = 'Ada'")).toEqual([{ visits: 1 }]);
});
