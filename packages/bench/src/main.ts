import { availableParallelism, cpus, totalmem, type } from 'node:os';
import { parseCommandLine, USAGE, type Invocation } from './command-line.js';
import type { Result } from './report/publish.js';
import { summarise } from './report/summary.js';
import { figuresTable, renderTable, targetsTable } from './report/tables.js';
import { runScenario } from './run-scenario.js';
import { Servers } from './servers.js';

function describeSetup({ rounds, durationMs }: Invocation): string {
  const machine = `${availableParallelism()} cores of ${cpus()[0]?.model.trim() ?? process.arch}`;
  const memory = `${Math.round(totalmem() / 2 ** 30)} GB`;
  return `${machine}, ${memory}, ${type()}; Node ${process.versions.node}; ${rounds} rounds of ${durationMs} ms`;
}

function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
}

async function runAll(invocation: Invocation): Promise<void> {
  const { scenarios } = invocation;
  const setup = describeSetup(invocation);
  const servers = new Servers();
  const results: Record<string, Result> = {};
  console.log(setup);

  for (const [at, scenario] of scenarios.entries()) {
    console.log(`\n[${at + 1}/${scenarios.length}] ${scenario.name}: ${scenario.title}`);
    try {
      showProgress('starting');
      const server = scenario.server && (await servers.get(scenario.server, scenario.delayed));
      const { rounds, notes } = await runScenario(scenario, server, invocation, showProgress);
      const summary = summarise(rounds, scenario.targets);
      results[scenario.name] = { ...summary, setup, server: server?.version, link: server?.link };
      const verdicts = summary.verdicts.map(
        ({ met, target, measured }) => `${met ? 'met   ' : 'MISSED'} ${target}: ${measured}`,
      );
      showProgress('');
      console.log(
        [
          renderTable(figuresTable(summary), 1),
          ...verdicts,
          ...notes,
          ...(server?.link ? [server.link] : []),
        ].join('\n'),
      );
    } catch (error) {
      showProgress('');
      console.log(`FAILED: ${(error as Error).message}`);
      process.exitCode = 1;
    }
  }
  await servers.stop();

  const verdicts = Object.values(results).flatMap((result) => result.verdicts);
  const met = verdicts.filter((verdict) => verdict.met).length;
  if (scenarios.length > 1 && verdicts.length > 0) console.log(`\n${renderTable(targetsTable(results))}`);
  console.log(`\n${met} of ${verdicts.length} targets met, in ${Math.round(process.uptime())} s.`);
  const failed = scenarios.map(({ name }) => name).filter((name) => !(name in results));
  if (failed.length > 0) console.log(`Failed to run: ${failed.join(' ')}`);

  if (invocation.publish && failed.length < scenarios.length) {
    await (await import('./report/publish.js')).publish(results);
    console.log('Updated docs/benchmarks.md, docs/charts and packages/bench/figures.json.');
  }
}

let invocation: Invocation;
try {
  invocation = parseCommandLine(process.argv.slice(2));
} catch (error) {
  console.error(`${(error as Error).message}\n\n${USAGE}`);
  process.exit(2);
}

if (invocation.help) {
  console.log(USAGE);
} else if (invocation.list) {
  const rows = invocation.scenarios.map(({ name, group, contestants }) => [
    name,
    group,
    Object.keys(contestants).join(', '),
  ]);
  console.log(renderTable([['Scenario', 'Group', 'Contestants'], ...rows]));
} else {
  await runAll(invocation);
}
