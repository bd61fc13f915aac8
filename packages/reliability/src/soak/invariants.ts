import type { ClusterStats, PoolStats } from '@pool/core';
import type { Bank } from './bank.js';
import type { Ledger } from './ledger.js';

const MOST_HEAP_GROWTH_BYTES = 2 * 2 ** 20;

/** What a lost connection, a stopping server or a caller's own time limit may look like. */
const EXPECTED_ERRORS = new Set([
  ...['POOL_ACQUIRE_TIMEOUT', 'POOL_QUERY_TIMEOUT', 'POOL_CONNECTION_LOST', 'POOL_COMMIT_UNKNOWN'],
  ...['ECONNRESET', 'EPIPE'],
  ...['57P01', '57P02', '08P01', 'Connection terminated unexpectedly'],
  ...['PROTOCOL_CONNECTION_LOST', 'ER_SERVER_SHUTDOWN'],
]);

export interface Findings {
  audit: ReturnType<Ledger['audit']>;
  bank: Bank;
  clusterStats: ClusterStats | undefined;
  /** With no pooler or cluster in between, the pool is expected to batch and to prepare. */
  isDirect: boolean;
  /** After each round, with no call under way. */
  heapBytes: number[];
  hits: Map<string, number>;
  leftoverSessions: number;
  reuses: number;
  stats: PoolStats;
}

const listed = (counts: Iterable<[string, number]>) =>
  [...counts].map(([name, count]) => `${name} ${count}`).join(', ') || 'none';
const mebibytes = (bytes: number) => (bytes / 2 ** 20).toFixed(1);

type Verdict = [name: string, holds: boolean, evidence: string];

function judgeSpeedUps({ reuses, stats }: Findings): Verdict[] {
  return [
    ['batches', stats.batches > 0, `${stats.batchedReads} reads in ${stats.batches} batches`],
    ['cache', reuses > 0, `${reuses} reuses of a prepared statement seen on the server`],
  ];
}

function judgeCluster(
  { readBacks, staleReads }: Bank,
  { primaryReads, replicaReads }: ClusterStats,
): Verdict[] {
  return [
    [
      'fresh',
      readBacks > 0 && staleReads === 0,
      `${staleReads} of ${readBacks} reads missed their caller's commit`,
    ],
    [
      'replicas',
      replicaReads > 0,
      `${replicaReads} reads went to a replica, and ${primaryReads} to the primary`,
    ],
  ];
}

export function judge(findings: Findings): Verdict[] {
  const { audit, bank, clusterStats, heapBytes, hits, isDirect, leftoverSessions, stats } = findings;
  const acknowledged = bank.ledger.idsOf('acknowledged').length;
  const refused = bank.ledger.idsOf('refused').length;
  const unexpected = [...bank.errors].filter(([code]) => !EXPECTED_ERRORS.has(code));
  const heapGrowth = (heapBytes.at(-1) ?? NaN) - (heapBytes[1] ?? NaN);
  return [
    [
      'money',
      audit.moneyGained === 0 && audit.wrongBalances === 0,
      `total off by ${audit.moneyGained}; ${audit.wrongBalances} balances differ from their transfers`,
    ],
    [
      'commits',
      acknowledged > 0 && audit.lost === 0,
      `${audit.lost} of ${acknowledged} acknowledged are missing`,
    ],
    [
      'once',
      audit.repeated === 0,
      `${audit.repeated} are stored twice; ${bank.ledger.idsOf('unknown').length} had an unknown outcome`,
    ],
    [
      'rollbacks',
      audit.refusedButStored === 0,
      `${audit.refusedButStored} of ${refused} failed or abandoned are stored`,
    ],
    [
      'tenants',
      bank.foreignTenants === 0 && audit.underWrongTenant === 0,
      `${bank.foreignTenants} borrowers found a tenant set; ${audit.underWrongTenant} rows have the wrong one`,
    ],
    ['answers', bank.wrongAnswers === 0, `${bank.wrongAnswers} of ${bank.reads} point reads were wrong`],
    ['errors', unexpected.length === 0, `unexpected: ${listed(unexpected)}; all: ${listed(bank.errors)}`],
    [
      'leases',
      stats.active + stats.waiting === 0,
      `${stats.active} active and ${stats.waiting} waiting at the end`,
    ],
    [
      'sessions',
      leftoverSessions === 0,
      `${leftoverSessions} left on the server, of ${stats.created} opened`,
    ],
    [
      'heap',
      heapGrowth <= MOST_HEAP_GROWTH_BYTES,
      `MiB after each round: ${heapBytes.map(mebibytes).join(' ')}`,
    ],
    ...(isDirect ? judgeSpeedUps(findings) : []),
    ...(clusterStats ? judgeCluster(bank, clusterStats) : []),
    ['faults', [...hits.values()].every((count) => count > 0), listed(hits)],
  ];
}
