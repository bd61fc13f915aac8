import { init } from 'echarts';
import { formatNumber } from '../metrics.js';
import { isOurs, OURS, type Group } from '../scenario.js';
import { SCENARIOS } from '../scenarios/index.js';
import type { Summary } from './summary.js';

// Mid-tones on a transparent ground read on light and dark pages alike.
const INK = '#768390';
const ACCENT = '#2f81f7';
const MUTED = '#9aa4af';

export interface Chart {
  title: string;
  subtitle: string;
  bars: { label: string; value: number; text: string; highlighted: boolean }[];
}

type Summaries = Record<string, Summary>;

/** The charts by file name, each with the section of the page that shows it. */
export const CHARTS: Record<string, { group: Group; from: (summaries: Summaries) => Chart }> = {
  acquire: { group: 'acquire', from: throughput('cycle-100', 'Cycles') },
  headline: { group: 'application', from: throughput('app-1ms', 'Requests') },
  postgres: { group: 'reads', from: throughput('pg-point-200', 'Queries') },
  mysql: { group: 'reads', from: throughput('mysql-point-200', 'Queries') },
  reads: leads('reads', 'Reads'),
  transactions: leads('transactions', 'Transactions and tenants'),
  everyday: leads('everyday', 'Other work'),
  'drop-ins': leads('drop-ins', 'Drop-in pools'),
  orms: leads('orms', 'ORMs on the drop-in pools, without lazyBorrow'),
};

function throughput(name: string, unit: string) {
  return (summaries: Summaries): Chart => ({
    title: SCENARIOS.find((scenario) => scenario.name === name)?.title ?? name,
    subtitle: `${unit} per second on 10 connections; more is better`,
    bars: Object.entries(summaries[name]?.medians ?? {})
      .map(([label, { perSecond: value = 0 }]) => ({
        label,
        value,
        text: formatNumber(value),
        highlighted: isOurs(label),
      }))
      .sort((a, b) => b.value - a.value),
  });
}

function leads(group: Group, title: string) {
  const from = (summaries: Summaries): Chart => ({
    title,
    subtitle: `Throughput of ${OURS} as a multiple of the fastest rival's; grey where it is slower`,
    bars: SCENARIOS.filter((scenario) => scenario.group === group).flatMap(({ name }) =>
      Object.entries(summaries[name]?.leads ?? {})
        .sort(([, a], [, b]) => a - b)
        .slice(0, 1)
        .map(([rival, value]) => ({
          label: name,
          value,
          text: `${formatNumber(value)}x ${rival}`,
          highlighted: value >= 1,
        })),
    ),
  });
  return { group, from };
}

export function drawChart({ title, subtitle, bars }: Chart): string {
  const chart = init(null, null, { renderer: 'svg', ssr: true, width: 760, height: 76 + 30 * bars.length });
  const text = { color: INK, fontSize: 13 };
  chart.setOption({
    animation: false,
    textStyle: { fontFamily: 'Helvetica, Arial, sans-serif' },
    title: {
      text: title,
      subtext: subtitle,
      left: 4,
      top: 4,
      textStyle: { ...text, fontSize: 17 },
      subtextStyle: text,
    },
    grid: { left: 210, right: 210, top: 66, bottom: 10 },
    xAxis: { type: 'value', show: false, max: 'dataMax' },
    yAxis: {
      type: 'category',
      inverse: true,
      data: bars.map((bar) => bar.label),
      axisLabel: text,
      axisLine: { lineStyle: { color: INK } },
    },
    series: {
      type: 'bar',
      silent: true,
      barWidth: 20,
      data: bars.map((bar) => ({
        value: bar.value,
        itemStyle: { color: bar.highlighted ? ACCENT : MUTED },
        label: { ...text, show: true, position: 'right', formatter: bar.text },
      })),
    },
  });
  const svg = chart.renderToSVGString();
  chart.dispose();
  return `${svg}\n`;
}
