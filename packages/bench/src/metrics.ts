/** Every figure that a round can report, with its column heading. */
export const METRICS = {
  perSecond: 'ops/s',
  p50Ms: 'p50 ms',
  p99Ms: 'p99 ms',
  steadyP99Ms: 'p99 ms at 400 requests/s',
  capacityPercent: '% of capacity answered',
  firstQueryMs: 'first query ms',
  ddlMs: 'DDL ms',
  cpuUs: 'CPU µs/op',
  rssMb: 'RSS MB',
  batchedPercent: '% batched',
  resets: 'resets/op',
  spans: 'spans/op',
  roundTrips: 'round trips/op',
  nsAt10k: 'ns/waiter at 10,000',
  nsAt100k: 'ns/waiter at 100,000',
  growth: 'cost growth',
  bytesPerWaiter: 'bytes/waiter',
  heapGrowthKb: 'heap growth kB',
} as const;

export type Metric = keyof typeof METRICS;
export type Figures = Partial<Record<Metric | 'operations', number>>;

export function quantile(values: ArrayLike<number>, share: number): number {
  const sorted = Float64Array.from(values).sort();
  const position = (sorted.length - 1) * share;
  const below = sorted[Math.floor(position)] ?? NaN;
  const above = sorted[Math.ceil(position)] ?? NaN;
  return below + (above - below) * (position % 1);
}

export function formatNumber(value: number): string {
  const precision = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString('en-US', precision);
}
