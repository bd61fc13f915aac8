import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { lock } from 'proper-lockfile';

export const CACHE = resolve(import.meta.dirname, '../../../.servers');

/** Runs `work` while no other process does so for the same path. The lock of a dead process expires. */
export async function exclusively<T>(path: string, work: () => Promise<T>): Promise<T> {
  await mkdir(dirname(path), { recursive: true });
  const release = await lock(path, {
    realpath: false,
    stale: 30_000,
    retries: { retries: 3600, factor: 1, minTimeout: 250 },
  });
  try {
    return await work();
  } finally {
    await release();
  }
}

export function isBuilt(directory: string): boolean {
  return existsSync(`${directory}.done`) && existsSync(directory);
}

/** Has `build` make the folder, unless it is there. What an interrupted build left is thrown away. */
export async function buildOnce(directory: string, build: () => Promise<unknown>): Promise<void> {
  if (isBuilt(directory)) return;
  await exclusively(directory, async () => {
    if (isBuilt(directory)) return;
    await rm(`${directory}.done`, { force: true });
    await rm(directory, { recursive: true, force: true });
    await build();
    await writeFile(`${directory}.done`, '');
  });
}
