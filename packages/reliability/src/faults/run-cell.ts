import { fork } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const STAGING_LIMIT_MS = 120_000;
/** Above every contestant's own default timeout for an acquire, apart from Knex's. */
const SCENARIO_LIMIT_MS = 40_000;

export interface Result {
  verdict: 'pass' | 'fail' | 'crash' | 'hang' | 'n/a' | 'not staged';
  detail?: string;
}

export type Message = 'staged' | Result;

const pathOf = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));

/** Compiles the child's program once, which is most of the cost of a cell if each does it. */
export async function compileCell(): Promise<void> {
  await build({
    entryPoints: [pathOf('cell.ts')],
    outdir: pathOf('../../dist'),
    tsconfig: pathOf('../../../../tsconfig.json'),
    bundle: true,
    splitting: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    target: 'node20',
  });
}

export async function runCell(fault: string, contestant: string, sharedUrl: string): Promise<Result> {
  const child = fork(pathOf('../../dist/cell.js'), [fault, contestant, sharedUrl], {
    execArgv: [],
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  const seen: { staged?: true; result?: Result } = {};
  const end = (result: Result) => {
    seen.result ??= result;
    child.kill('SIGKILL');
  };
  let timer = setTimeout(end, STAGING_LIMIT_MS, { verdict: 'not staged', detail: 'the set-up hung' });
  child.on('message', (message: Message) => {
    if (message !== 'staged') return end(message);
    seen.staged = true;
    clearTimeout(timer);
    timer = setTimeout(end, SCENARIO_LIMIT_MS, { verdict: 'hang' });
  });
  const [stderr] = await Promise.all([child.stderr ? text(child.stderr) : '', once(child, 'close')]);
  clearTimeout(timer);
  const detail = /^\w*error\b.*/im.exec(stderr)?.[0] ?? stderr;
  return seen.result ?? { verdict: seen.staged ? 'crash' : 'not staged', detail };
}
