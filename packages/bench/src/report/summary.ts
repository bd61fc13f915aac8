import { formatNumber, METRICS, quantile, type Figures, type Metric } from '../metrics.js';
import { isOurs, mapValues, OURS, type Target } from '../scenario.js';

type Rounds = Record<string, Figures[]>;

export interface Verdict {
  target: string;
  measured: string;
  met: boolean;
}

export interface Summary {
  medians: Record<string, Figures>;
  /** Our throughput as a multiple of each rival's. */
  leads: Record<string, number>;
  verdicts: Verdict[];
}

export function summarise(rounds: Rounds, targets: Target[]): Summary {
  const rivals = Object.keys(rounds).filter((name) => !isOurs(name) && OURS in rounds);
  const leads = rivals
    .map((rival) => [rival, roundedMedian(series(rounds, 'perSecond', OURS, rival))] as const)
    .filter(([, lead]) => Number.isFinite(lead));
  return {
    medians: mapValues(rounds, mediansOf),
    leads: Object.fromEntries(leads),
    verdicts: targets
      // With a contestant filtered out, a target cannot be judged.
      .filter(({ of = OURS, against = [] }) => [of, ...against].every((name) => name in rounds))
      .map((target) => judge(rounds, target)),
  };
}

function median(values: number[]): number {
  return quantile(values, 0.5);
}

function roundedMedian(values: number[]): number {
  return Number(median(values).toPrecision(4));
}

function mediansOf(rounds: Figures[]): Figures {
  const metrics = (Object.keys(METRICS) as Metric[]).filter((metric) => rounds[0]?.[metric] !== undefined);
  return Object.fromEntries(
    metrics.map((key) => [key, roundedMedian(rounds.map((figures) => figures[key] ?? NaN))]),
  );
}

/** A contestant's figure in each round, divided by the rival's in the same round if there is one. */
function series(rounds: Rounds, metric: Metric, name: string, rival?: string): number[] {
  return (rounds[name] ?? []).map(
    (figures, at) => (figures[metric] ?? NaN) / (rival ? (rounds[rival]?.[at]?.[metric] ?? NaN) : 1),
  );
}

function judge(rounds: Rounds, target: Target): Verdict {
  const { metric, of = OURS, against } = target;
  const [bound, sign, wording] =
    'atLeast' in target ? [target.atLeast, 1, 'at least'] : [target.atMost, -1, 'at most'];
  const { rival, values } = (against ?? [undefined])
    .map((name) => ({ rival: name, values: series(rounds, metric, of, name) }))
    .reduce((worst, next) => (sign * median(next.values) < sign * median(worst.values) ? next : worst));

  const show = (value: number) => formatNumber(value) + (rival ? 'x' : '');
  const best = against && against.length > 1 ? `the best rival, ${rival ?? ''}` : rival;
  return {
    target: `${of === OURS ? '' : `${of}: `}${METRICS[metric]} ${wording} ${show(bound)}${best ? ` ${best}` : ''}`,
    measured: `${show(median(values))} (${show(Math.min(...values))} to ${show(Math.max(...values))})`,
    met: sign * median(values) >= sign * bound,
  };
}
