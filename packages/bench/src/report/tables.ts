import { formatNumber, METRICS, type Metric } from '../metrics.js';
import { isOurs, OURS } from '../scenario.js';
import type { Summary } from './summary.js';

/** Rows of cells, headings first. */
export type Table = string[][];

export function figuresTable({ medians, leads }: Summary): Table {
  const contestants = Object.entries(medians).sort(([a], [b]) => Number(isOurs(b)) - Number(isOurs(a)));
  const metrics = (Object.keys(METRICS) as Metric[]).filter((metric) =>
    contestants.some(([, figures]) => figures[metric]),
  );
  const cell = (value: number | undefined, unit = '') =>
    value === undefined ? '' : formatNumber(value) + unit;
  const hasLeads = Object.keys(leads).length > 0;
  return [
    ['Contestant', ...metrics.map((metric) => METRICS[metric]), ...(hasLeads ? [`${OURS} is`] : [])],
    ...contestants.map(([name, figures]) => [
      name,
      ...metrics.map((metric) => cell(figures[metric])),
      ...(hasLeads ? [cell(leads[name], 'x')] : []),
    ]),
  ];
}

export function targetsTable(summaries: Record<string, Summary>): Table {
  return [
    ['Scenario', 'Target', 'Median (range)', 'Result'],
    ...Object.entries(summaries).flatMap(([name, { verdicts }]) =>
      verdicts.map(({ target, measured, met }) => [name, target, measured, met ? 'met' : 'MISSED']),
    ),
  ];
}

/** Markdown that also lines up in a terminal. Columns from `firstNumeric` on are set to the right. */
export function renderTable([headings = [], ...rows]: Table, firstNumeric = Infinity): string {
  const widths = headings.map((heading, at) =>
    Math.max(heading.length, ...rows.map((row) => row[at]?.length ?? 0)),
  );
  const line = (cells: string[]) =>
    `| ${cells.map((cell, at) => cell[at < firstNumeric ? 'padEnd' : 'padStart'](widths[at] ?? 0)).join(' | ')} |`;
  const rule = widths.map((width, at) => (at < firstNumeric ? '' : ':').padStart(width, '-'));
  return [headings, rule, ...rows].map(line).join('\n');
}
