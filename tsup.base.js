/** The build that all packages share: ESM, CommonJS and types for each entry. */
export function libraryBuild(entry) {
  return {
    entry,
    format: ['esm', 'cjs'],
    target: 'node20',
    clean: true,
    // Entries of one package share their classes, in CommonJS too.
    splitting: true,
    // Has Rollup write the CommonJS. Otherwise each `?.` and `??` in it becomes a slow helper call.
    treeshake: true,
    removeNodeProtocol: false,
    dts: {
      banner: '/// <reference lib="esnext.disposable" />',
      // tsup injects `baseUrl`, which TypeScript 6 deprecates.
      compilerOptions: { ignoreDeprecations: '6.0' },
    },
  };
}
