// npm installs only the root package from a git URL. These entries make `pool/pg` stand for the bundled `@pool/pg`.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';

const readManifest = (folder) => JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));

rmSync('dist', { recursive: true, force: true });
for (const name of readManifest('.').bundleDependencies) {
  const entries = Object.keys(readManifest(`node_modules/${name}`).exports).filter(
    (key) => !key.endsWith('.json'),
  );
  for (const specifier of entries.map((key) => name + key.slice(1))) {
    const file = specifier.replace('@pool', 'dist');
    // The drop-ins stand in for modules that have a default export.
    const reExport =
      `export * from '${specifier}';\n` +
      (specifier.includes('/compat') ? `export { default } from '${specifier}';\n` : '');
    mkdirSync(dirname(file), { recursive: true });
    for (const extension of ['js', 'd.ts', 'd.cts']) writeFileSync(`${file}.${extension}`, reExport);
    writeFileSync(`${file}.cjs`, `module.exports = require('${specifier}');\n`);
  }
}
