// Only what runs in a process of its own is built. Every package stays external, so it loads as published.
export default {
  entry: ['src/contestant.ts', 'src/delay-proxy.ts', 'src/http-load.ts'],
  format: 'esm',
  target: 'node20',
  clean: true,
  skipNodeModulesBundle: true,
  removeNodeProtocol: false,
};
