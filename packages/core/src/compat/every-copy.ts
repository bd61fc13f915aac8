import { createRequire, Module } from 'node:module';
import { sep } from 'node:path';

interface Loadable {
  readonly exports: unknown;
  load: (this: Loadable, filename: string) => unknown;
}

/**
 * Calls `patch` with the exports of each installed copy of a CommonJS file, such as `pg/lib/index.js`: now
 * for those that are loaded, and for the others before anybody can see them. `import` loads them the same way.
 */
export function patchEveryCopy(file: string, patch: (exports: unknown) => void): void {
  const ending = `/node_modules/${file}`.replaceAll('/', sep);
  for (const [filename, loaded] of Object.entries(createRequire(process.execPath).cache)) {
    if (loaded?.loaded && filename.endsWith(ending)) patch(loaded.exports);
  }
  const prototype = Module.prototype as unknown as Loadable;
  const { load } = prototype;
  prototype.load = function (filename) {
    const outcome = load.call(this, filename);
    if (filename.endsWith(ending)) patch(this.exports);
    return outcome;
  };
}
