import type { Figures, Metric } from './metrics.js';

export const CONNECTIONS = 10;
/** The contestant that targets are about. The names of its variants start the same way. */
export const OURS = '@pool';

export type ServerName = 'postgres' | 'mysql' | 'mssql';
/** Each group's heading, in the order of the page. */
export const GROUPS = {
  application: 'A whole application',
  reads: 'Reads',
  transactions: 'Transactions and tenants',
  everyday: 'Other work',
  'drop-ins': 'Drop-in pools',
  orms: 'ORMs on the drop-in pools',
  telemetry: 'The cost of @pool/otel',
  acquire: 'Acquire and release',
  waiters: 'Waiters and memory',
  scale: 'Overload and size',
} as const;
export type Group = keyof typeof GROUPS;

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
  /** The server is reached through the proxy that adds a millisecond. */
  delayed?: boolean;
  contestants: Record<string, Contestant>;
  targets: Target[];
  /** A round is a fixed amount of work, whatever the duration. */
  fixedWork?: boolean;
  /** Scales the number of rounds: up for a narrow target, down for a long round. */
  roundsFactor?: number;
  /** Unmeasured rounds at the start. Default 5, or 1 of fixed work. */
  warmUpRounds?: number;
}

/** A target, and the one link that it is for, if it is not for both. */
export type LinkTarget = Target & { link?: 'loopback' | '1ms' };

const DATABASES: Record<ServerName, string> = {
  postgres: 'PostgreSQL',
  mysql: 'MySQL',
  mssql: 'SQL Server stand-in',
};

/** Makes a scenario on loopback, and its twin at a 1 ms round trip. */
export function onBothLinks(scenario: Scenario & { server: ServerName; targets: LinkTarget[] }): Scenario[] {
  const { name, title, server } = scenario;
  const targets: LinkTarget[] = scenario.targets;
  return [
    {
      ...scenario,
      title: `${DATABASES[server]}: ${title}`,
      targets: targets.filter(({ link }) => link !== '1ms'),
    },
    {
      ...scenario,
      name: `${name}-1ms`,
      title: `${DATABASES[server]} at 1 ms: ${title}`,
      delayed: true,
      targets: targets.filter(({ link }) => link !== 'loopback'),
    },
  ];
}

export const onLoopback = (target: Target): LinkTarget => ({ ...target, link: 'loopback' });
export const at1Ms = (target: Target): LinkTarget => ({ ...target, link: '1ms' });

/** What all work with no target of its own is held to. */
export function parity(...against: string[]): Target {
  return times(0.95, ...against);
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
