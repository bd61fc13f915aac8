import type { Figures, Metric } from './metrics.js';

export const CONNECTIONS = 10;
/** The contestant that targets are about. The names of its variants start the same way. */
export const OURS = '@pool';

export type ServerName = 'postgres' | 'postgres-delayed' | 'mysql' | 'mssql';
export type Group = 'acquire' | 'waiters' | 'reads' | 'everyday' | 'drop-ins' | 'orms' | 'telemetry';

export type Round = (durationMs: number) => Promise<Figures>;
/** Runs in a process of its own, and imports its libraries there, so that it loads no rival's. */
export type Contestant = (url: string) => Promise<Round>;

/** A bound on one contestant's figure or, with `against`, on its ratio to the best of those. */
export type Target = { metric: Metric; of?: string; against?: string[] } & (
  { atLeast: number } | { atMost: number }
);

export interface Scenario {
  name: string;
  title: string;
  group: Group;
  server?: ServerName;
  contestants: Record<string, Contestant>;
  targets: Target[];
  /** A round is a fixed amount of work, whatever the duration. */
  fixedWork?: boolean;
  /** Scales the number of rounds: up for a narrow target, down for a long round. */
  roundsFactor?: number;
}

export function isOurs(contestant: string): boolean {
  return contestant.startsWith(OURS);
}

/** Throughput of at least `factor` times the best of the rivals. */
export function times(factor: number, ...against: string[]): Target {
  return { metric: 'perSecond', atLeast: factor, against };
}

export function mapValues<A, B>(
  record: Record<string, A>,
  change: (value: A, key: string) => B,
): Record<string, B> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value, key)]));
}

export function callersLabel(callers: number): string {
  return callers === 1 ? '1 caller' : `${callers.toLocaleString('en-US')} callers`;
}
