import type { Member } from './member.js';
import type { Roles } from './roles.js';

export type ReplicaState =
  /** No read has needed it yet. */
  | 'unknown'
  | 'up'
  /** Reads do not wait for it. It still takes those that it is far enough for. */
  | 'behind'
  | 'down'
  /** It has begun to take writes, and is not the primary. It takes no reads. */
  | 'diverged';

export interface ReplicaStats {
  /** The name of its pool. */
  name: string;
  /** As last seen. Servers are asked only while the cluster is in use. */
  state: ReplicaState;
  /** Reads that it is running or about to. */
  active: number;
  reads: number;
}

export interface ClusterStats {
  /** The name of the pool that takes the writes. */
  primary: string;
  replicas: ReplicaStats[];
  /** Calls on `replica` that were sent to a replica, and those that were sent to the primary. */
  replicaReads: number;
  primaryReads: number;
  promotions: number;
}

export function readStats<H>(roles: Roles<H>, primaryReads: number): ClusterStats {
  const { primary, replicas, promotions } = roles;
  return {
    primary: primary.pool.name,
    replicas: replicas.map((member) => ({
      name: member.pool.name,
      state: stateOf(member, roles),
      active: member.load,
      reads: member.reads,
    })),
    replicaReads: replicas.reduce((sum, { reads }) => sum + reads, primary.reads),
    primaryReads,
    promotions,
  };
}

function stateOf<H>(member: Member<H>, roles: Roles<H>): ReplicaState {
  if (member.down) return 'down';
  if (member.answer === undefined) return 'unknown';
  if (roles.isRival(member)) return 'diverged';
  return member.behind ? 'behind' : 'up';
}
