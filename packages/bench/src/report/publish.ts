import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { formatNumber } from '../metrics.js';
import { GROUPS } from '../scenario.js';
import { SCENARIOS } from '../scenarios/index.js';
import { CHARTS, drawChart } from './charts.js';
import type { Summary } from './summary.js';
import { figuresTable, renderTable, targetsTable } from './tables.js';

const PAGE = resolve(import.meta.dirname, '../../../../docs/benchmarks.md');
const FIGURES = resolve(import.meta.dirname, '../../figures.json');

export interface Result extends Summary {
  /** The machine, Node version and rounds, which can differ between the runs that a page is made of. */
  setup: string;
  server?: string;
  link?: string;
}

type Results = Record<string, Result>;

/** Replaces the stored figures of these scenarios, then writes the page and charts from all of them. */
export async function publish(fresh: Results): Promise<void> {
  const known = { ...(JSON.parse(await readFile(FIGURES, 'utf8')) as Results), ...fresh };
  const results: Results = {};
  for (const { name } of SCENARIOS) if (known[name]) results[name] = known[name];

  const sections = new Map<string, string[]>(Object.keys(GROUPS).map((group) => [group, []]));
  for (const [name, { group, from }] of Object.entries(CHARTS)) {
    const chart = from(results);
    if (chart.bars.length === 0) continue;
    const path = resolve(PAGE, `../charts/${name}.svg`);
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, drawChart(chart));
    sections.get(group)?.push(`![${chart.title}](charts/${name}.svg)`);
  }
  for (const { name, title, group } of SCENARIOS) {
    const result = results[name];
    if (result) sections.get(group)?.push(`**${title}** (\`${name}\`)`, renderTable(figuresTable(result), 1));
  }

  const page = [
    '# Benchmarks',
    '`npm run bench -- --publish` writes this page. [Performance](performance.md) has the method. ' +
      'A figure is the median of interleaved rounds, and a ratio is taken within each round.',
    describeSetups(results),
    '## Where we lose',
    'Each rival whose throughput was higher than ours. A ratio close to 1 is within the noise.',
    describeLosses(results),
    '## Targets',
    renderTable(targetsTable(results)),
    ...Object.entries(GROUPS).flatMap(([group, heading]) => {
      const parts = sections.get(group) ?? [];
      return parts.length > 0 ? [`## ${heading}`, ...parts] : [];
    }),
  ];
  await writeFormatted(PAGE, page.join('\n\n'));
  await writeFormatted(FIGURES, JSON.stringify(results));
}

function describeSetups(results: Results): string {
  const all = Object.entries(results);
  const setups = new Set(all.map(([, { setup }]) => setup));
  const lines = [...setups].map((setup) => {
    const measured = all.filter(([, result]) => result.setup === setup);
    const servers = new Set(measured.flatMap(([, { server }]) => server ?? []));
    const scope = setups.size > 1 ? `: ${measured.map(([name]) => `\`${name}\``).join(', ')}` : '';
    return `- ${[setup, ...servers].join('; ')}${scope}.`;
  });
  const links = new Set(all.flatMap(([, { link }]) => (link ? `- ${link}` : [])));
  return [...lines, ...links].join('\n');
}

function describeLosses(results: Results): string {
  const rows = SCENARIOS.flatMap(({ name, title }) =>
    Object.entries(results[name]?.leads ?? {})
      .filter(([, lead]) => lead < 1)
      .map(([rival, lead]) => [title, rival, `${formatNumber(lead)}x`]),
  );
  if (rows.length === 0) return 'No rival had the higher throughput in any measured scenario.';
  return renderTable([['Work', 'Faster rival', 'Our throughput'], ...rows], 2);
}

async function writeFormatted(filepath: string, text: string): Promise<void> {
  await writeFile(filepath, await format(text, { ...(await resolveConfig(filepath)), filepath }));
}
