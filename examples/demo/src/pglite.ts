import { fork } from 'node:child_process';

/** Starts an in-memory PostgreSQL on loopback and gives its URL. It ends when this process does. */
export function startPglite(): Promise<string> {
  const child = fork(new URL('pglite-server.ts', import.meta.url));
  return new Promise((resolve, reject) => {
    child.once('error', reject);
    child.once('exit', () => reject(new Error('PGlite did not start. Set DATABASE_URL to use a server.')));
    child.once('message', (url: string) => {
      child.unref();
      child.channel?.unref();
      resolve(url);
    });
  });
}
