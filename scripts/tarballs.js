// Packs each published package as vendor/pool-<name>.tgz, in the folder that npm was called from.
import { execSync } from 'node:child_process';
import { mkdirSync, readFileSync, renameSync } from 'node:fs';
import { join, resolve } from 'node:path';

const folder = resolve(process.env.INIT_CWD ?? '.', 'vendor');
const { bundleDependencies: names } = JSON.parse(readFileSync('package.json', 'utf8'));

mkdirSync(folder, { recursive: true });
const report = execSync(`npm pack --json ${names.map((name) => `--workspace ${name}`).join(' ')}`, {
  env: { ...process.env, npm_config_pack_destination: folder },
});
// With no version in the file's name, one install line serves every release and every shell.
for (const { name, filename } of Object.values(JSON.parse(report.toString()))) {
  const file = join(folder, `${name.replace('@pool/', 'pool-')}.tgz`);
  renameSync(join(folder, filename), file);
  console.log(file);
}
