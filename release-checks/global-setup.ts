import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { root, run } from './shell.js';

export default async function setup({ provide }) {
  const scratch = mkdtempSync(join(tmpdir(), 'pool-release-'));
  provide('scratch', scratch);
  await run('node scripts/tarballs.js', root, { INIT_CWD: scratch });
  return () => rmSync(scratch, { recursive: true, force: true });
}
