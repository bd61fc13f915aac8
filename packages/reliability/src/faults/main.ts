import { parseArgs } from 'node:util';
import { DATABASES, type DatabaseName, type Server } from '../databases.js';
import { chosen, positiveInteger } from '../flags.js';
import { FAULTS } from './catalog.js';
import { CONTESTANTS } from './contestants.js';
import { publish, score, type Verdicts } from './publish.js';
import { compileCell, runCell, type Result } from './run-cell.js';
import { times } from './steps.js';

const { values: flags } = parseArgs({
  options: {
    fault: { type: 'string' },
    pool: { type: 'string' },
    jobs: { type: 'string', default: '3' },
    publish: { type: 'boolean' },
  },
});

function picked<T>(flag: 'fault' | 'pool', all: Record<string, T>): [string, T][] {
  const names = chosen(flag, flags[flag], Object.keys(all));
  return Object.entries(all).filter(([name]) => names.includes(name));
}

const jobs = positiveInteger('jobs', flags.jobs);
const contestants = picked('pool', CONTESTANTS);
const cells = picked('fault', FAULTS).flatMap((fault) =>
  contestants.map((entry) => [...fault, ...entry] as const),
);
const servers = new Map<DatabaseName, Server>();
const verdicts: Verdicts = {};

async function work(): Promise<void> {
  for (let cell; (cell = cells.shift());) {
    const [faultName, { needs }, name, { database, ours, openCluster, without }] = cell;
    const lacksCluster = needs === 'startReplicaSet' && openCluster === undefined;
    const { verdict, detail = '' }: Result =
      lacksCluster ||
      without?.includes(faultName) ||
      (needs !== undefined && DATABASES[database][needs] === undefined)
        ? { verdict: 'n/a' }
        : await runCell(faultName, name, servers.get(database)?.url ?? '');
    (verdicts[faultName] ??= {})[name] = verdict;
    console.log(`${faultName.padEnd(19)} ${name.padEnd(13)} ${verdict.padEnd(5)} ${detail}`.trimEnd());
    if (verdict === 'not staged' || (ours && verdict !== 'pass' && verdict !== 'n/a')) process.exitCode = 1;
  }
}

await compileCell();
try {
  for (const [, { database }] of contestants)
    if (!servers.has(database)) servers.set(database, await DATABASES[database].start());
  await Promise.all(times(jobs, work));
} finally {
  await Promise.all([...servers.values()].map((server) => server.stop()));
}
console.log();
for (const [name] of contestants) console.log(`${name.padEnd(13)} passed ${score(verdicts, name)}`);
if (flags.publish) await publish(verdicts);
