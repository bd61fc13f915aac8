// Starts a server, prints its URL and runs until signalled: tsx packages/testbed/src/serve.ts postgres
import { startByKind, serverKind } from './kinds.js';

const server = await startByKind[serverKind(process.argv[2])]();
const keepAlive = setInterval(() => undefined, 60_000);
await new Promise((resolve) => {
  process.on('SIGINT', resolve).on('SIGTERM', resolve);
  console.log(server.url);
});
await server.stop();
clearInterval(keepAlive);
