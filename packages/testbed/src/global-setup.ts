import { once } from 'node:events';
import { createServer } from 'node:http';
import { serverKind } from './kinds.js';
import { Sandbox } from './sandbox.js';
import { SharedServers } from './shared-servers.js';

/** Runs in vitest's main process, which owns the shared servers. Workers ask it over a Unix socket. */
export default async function setup(): Promise<() => Promise<void>> {
  const servers = new SharedServers();
  const database = async (path = '') => servers.database(serverKind(path.slice(1)));
  const broker = createServer((request, response) => {
    database(request.url).then(
      (url) => response.end(url),
      (error: unknown) => response.writeHead(500).end(String(error)),
    );
  });
  const sandbox = new Sandbox();
  process.env.POOL_TESTBED_SOCKET = sandbox.path('broker.sock');
  await once(broker.listen(process.env.POOL_TESTBED_SOCKET), 'listening');

  return async () => {
    broker.close();
    await servers.close().finally(() => sandbox.remove());
  };
}
