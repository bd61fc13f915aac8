import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { promisify } from 'node:util';

const root = resolve(import.meta.dirname, '..');

/** Generates a PrismaClient from prisma/schema.prisma, with no network. */
export async function generatePrismaClient() {
  const cli = createRequire(import.meta.url).resolve('prisma/build/index.js');
  // The CLI downloads its migration engine unless it is given a path. Generating does not need that engine.
  const env = { ...process.env, PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: '1' };
  await promisify(execFile)(process.execPath, [cli, 'generate', '--no-hints'], { cwd: root, env });
  return (await import(resolve(root, 'generated/client.ts'))).PrismaClient;
}
